#pragma once

namespace ptxsim {

// From now on, a host access to device memory ends the program with a report. Other faults go to
// the handler that was there before.
void report_host_accesses();

}  // namespace ptxsim

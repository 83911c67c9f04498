#pragma once

namespace ptxsim {

// How many calls since this one was last made would have created the device's context, had it not
// existed.
int take_context_uses(int device);

}  // namespace ptxsim

#include "checks/report.h"

#include <fmt/format.h>

namespace ptxsim {
namespace {

const char* name_of(Fault fault) {
  switch (fault) {
    case Fault::out_of_bounds: return "out-of-bounds access";
    case Fault::misaligned: return "misaligned access";
    case Fault::race: return "race";
    case Fault::deadlock: return "deadlock";
    case Fault::refused_launch: return "refused launch";
    case Fault::host_access: return "host access to device memory";
    case Fault::undefined_behaviour: return "undefined behaviour";
    case Fault::unsupported: return "unsupported PTX";
  }
  return "fault";
}

}  // namespace

std::string format_erased(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

std::string Report::text() const {
  std::string lines = ptxsim::text("ptxsim: {}: {}\n", name_of(fault), detail);
  if (!kernel.empty()) lines += "  kernel " + kernel + "\n";
  if (!thread.empty()) lines += "  " + thread + "\n";
  if (!source_line.empty()) lines += "  at " + source_line + "\n";
  return lines;
}

}  // namespace ptxsim

#pragma once

#include <fmt/base.h>

#include <exception>
#include <string>

#include "ptxsim.h"

namespace ptxsim {

inline constexpr int kReportExitStatus = 70;

std::string format_erased(fmt::string_view format, fmt::format_args args);

template <class... Args>
std::string text(fmt::format_string<const Args&...> format, const Args&... args) {
  return format_erased(format.get(), fmt::make_format_args(args...));
}

// Carries a report up to the runtime call. Each layer that it passes adds what it knows.
struct Stop : std::exception {
  Stop(Fault fault, std::string detail, int faulty_lane = -1)
      : report{fault, std::move(detail)}, lane(faulty_lane) {}

  const char* what() const noexcept override { return report.detail.c_str(); }

  Report report;
  int lane;
};

}  // namespace ptxsim

#pragma once

#include <optional>
#include <string_view>

namespace ptxsim {

// The registers that ptxas gave each thread of a kernel, or nothing if the cubin does not say.
std::optional<int> registers_in_cubin(std::string_view cubin, std::string_view symbol);

}  // namespace ptxsim

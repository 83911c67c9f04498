#pragma once

#include <string_view>

#include "execution/kernel.h"

namespace ptxsim {

// Null if there is none of this name.
SpecialValue find_special_register(std::string_view name);
// The others keep the value that they have when a warp starts.
bool changes_with_time(std::string_view name);

}  // namespace ptxsim

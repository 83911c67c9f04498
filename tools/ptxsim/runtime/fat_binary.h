#pragma once

#include <string_view>

namespace ptxsim {

// The newest PTX that a device of this capability can run, from what nvcc's start-up code passes to
// __cudaRegisterFatBinary. Throws a Stop if there is none.
std::string_view find_ptx(const void* wrapper, int capability);

// Empty if there is no machine code that a device of this capability can run.
std::string_view find_cubin(const void* wrapper, int capability);

}  // namespace ptxsim

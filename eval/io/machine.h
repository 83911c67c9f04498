// Facts about the host that sizes and reports depend on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace solkern::eval {

std::string cpu_model();
// "intel", "amd" or "unknown"
std::string cpu_vendor();
// Empty if the system does not tell.
std::string gpu_driver_version();

// The largest cache that one core can use.
int64_t last_level_cache_bytes();

// Refuses, as bad input, what the memory that this process may still take cannot hold.
void require_memory(std::string_view what, double bytes);

}  // namespace solkern::eval

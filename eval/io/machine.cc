#include "io/machine.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>

#include "core/fail.h"

namespace solkern::eval {
namespace {

// The rest of the first line that starts with `label`, less a colon and spaces. Empty if none does.
std::string read_field(const std::string& path, std::string_view label = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(label)) {
      return line.substr(std::min(line.find_first_not_of(" \t:", label.size()), line.size()));
    }
  }
  return {};
}

double read_number(const std::string& path, std::string_view label = "") {
  return std::strtod(read_field(path, label).c_str(), nullptr);
}

double available_memory() {
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  double least = std::numeric_limits<double>::infinity();
  for (const double limit :
       {1024 * read_number("/proc/meminfo", "MemAvailable"),
        read_number("/sys/fs/cgroup/memory.max"), static_cast<double>(address_space.rlim_cur)}) {
    if (limit > 0) least = std::min(least, limit);
  }
  return least;
}

}  // namespace

std::string cpu_model() {
  const std::string model = read_field("/proc/cpuinfo", "model name");
  return model.empty() ? "unnamed CPU" : model;
}

std::string cpu_vendor() {
  const std::string id = read_field("/proc/cpuinfo", "vendor_id");
  return id == "GenuineIntel" ? "intel" : id == "AuthenticAMD" ? "amd" : "unknown";
}

std::string gpu_driver_version() { return read_field("/sys/module/nvidia/version"); }

// Not sysconf, which on AMD counts the caches of the whole socket.
int64_t last_level_cache_bytes() {
  double kibibytes = 0;
  for (int index = 0; index < 8; ++index) {
    kibibytes = std::max(kibibytes, read_number(format_text(
                                        "/sys/devices/system/cpu/cpu0/cache/index{}/size", index)));
  }
  return static_cast<int64_t>(1024 * kibibytes);
}

void require_memory(std::string_view what, double bytes) {
  const double available = available_memory();
  if (bytes > available) {
    fail_argument("{} needs {:.4g} GB of memory, and {:.3g} GB is available", what, bytes / 1e9,
                  available / 1e9);
  }
}

}  // namespace solkern::eval

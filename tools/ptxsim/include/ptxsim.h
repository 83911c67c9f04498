// What a test can ask the PTX simulator. Kernels and their launch code need only the CUDA runtime.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ptxsim {

enum class Fault {
  out_of_bounds,
  misaligned,
  race,
  deadlock,
  refused_launch,
  host_access,
  undefined_behaviour,
  unsupported,
};

struct Report {
  Fault fault;
  std::string detail;
  std::string kernel{};
  std::string thread{};
  std::string source_line{};

  std::string text() const;
};

struct Counts {
  int64_t warp_instructions = 0;
  // Lanes of one instruction that use the same address count once.
  int64_t global_bytes_read = 0;
  int64_t global_bytes_written = 0;
  int64_t global_sectors = 0;  // Of 32 bytes.
  // Passes through shared memory beyond the fewest that the accesses' width needs.
  int64_t bank_conflicts = 0;
  int64_t tensor_core_instructions = 0;
  int64_t tensor_core_flops = 0;
  int64_t special_function_operations = 0;  // One for each thread.

  // The share of the moved sectors' bytes that were asked for.
  double sector_efficiency() const;
  Counts& operator+=(const Counts& other);
  std::string text() const;
};

struct Launch {
  std::string kernel;
  int64_t blocks = 0;
  Counts counts{};
  // By the line of the kernel's own body, into which other functions were inlined.
  std::map<std::string, Counts> by_line{};
};

// Each returns what has happened since it was last called. A program that ends with reports not
// taken exits with status 70, so that ignoring a CUDA error cannot hide one.
std::vector<Report> take_reports();
std::vector<Launch> take_launches();

}  // namespace ptxsim

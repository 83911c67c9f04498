// A kernel that is ready to run: each instruction is a function of a warp and its active lanes.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "execution/device_memory.h"
#include "execution/lanes.h"
#include "parser/syntax.h"

namespace ptxsim {

class Warp;

// A warp's register if it is 0 or more, and otherwise one of the kernel's constants.
enum class Slot : int {};

struct Predicate {
  Slot slot;
  bool is_negated;
};

using Execute = std::function<void(Warp&, Mask)>;

struct Operation {
  Execute execute;
  std::optional<Predicate> guard;
  // For instructions that synchronise: in each lane, the lanes that must arrive with it.
  std::optional<Slot> members;
  int special_functions;  // In each lane.

  // What it does with registers, for finding uses of a product that has not been waited for.
  enum class Role { computes, moves, accumulates };
  Role role;
  std::vector<Slot> reads;
  std::vector<Slot> writes;
};

// Where a special register such as %tid.x gets its value.
using SpecialValue = std::function<uint64_t(const Warp&, int lane)>;

// Shared addresses start here, as on the hardware, so that a null one is out of bounds.
inline constexpr int64_t kSharedStart = 1024;
// Above this bit, a shared address has its block's rank in the cluster.
inline constexpr int kRankShift = 24;

struct Kernel {
  struct Parameter {
    int64_t offset;
    int64_t bytes;
  };

  std::string describe_line(int pc) const;

  const Module* module = nullptr;
  const Entry* entry = nullptr;
  std::vector<Operation> operations;  // One for each of the entry's instructions.
  std::vector<Lanes> constants;
  std::vector<std::pair<Slot, SpecialValue>> special_registers;
  int registers = 0;
  std::vector<Parameter> parameters;
  int64_t parameter_bytes = 0;
  int64_t local_bytes = 0;
  int64_t static_shared_bytes = 0;
  int64_t dynamic_shared_offset = 0;
  // Its narrowest write to shared memory, which is as finely as races need be tracked.
  int shared_granule = 16;
  bool uses_tensor_memory = false;
};

// The device addresses of a module's global and constant variables, made on first use.
using Globals = std::map<std::string, uint64_t, std::less<>>;

// Throws a Stop if any instruction is unknown, whether or not it would ever run.
Kernel decode_kernel(const Module& module, const std::string& name, DeviceMemory& memory,
                     Globals& globals);

}  // namespace ptxsim

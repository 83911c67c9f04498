#include "execution/kernel.h"

#include "checks/report.h"
#include "execution/special_registers.h"
#include "execution/symbols.h"
#include "execution/warp.h"
#include "instructions/families.h"

namespace ptxsim {
namespace {

Operation decode_instruction(Decoder decoder) {
  static const Family floats = float_instructions();
  static const Family others = [] {
    Family all;
    for (const auto family : {integer_instructions, logic_instructions, comparison_instructions,
                              conversion_instructions, memory_instructions, atomic_instructions,
                              async_copy_instructions, collective_instructions, matrix_instructions,
                              control_instructions, cluster_instructions, mbarrier_instructions,
                              warpgroup_instructions, tensor_memory_instructions}) {
      all.merge(family());
    }
    return all;
  }();
  const Family& family =
      decoder.has_float_type() && floats.contains(decoder.opcode()) ? floats : others;
  const auto decode = family.find(decoder.opcode());
  if (decode == family.end()) decoder.unsupported("the instruction is unknown");
  return decoder.finish(decode->second(decoder));
}

// Makes an operation that reads a timer bring it up to date first.
void refresh_timer(Operation& operation, const Instruction& instruction) {
  if (instruction.operands.empty() || !changes_with_time(instruction.operands.back().text)) return;
  operation.execute = [execute = std::move(operation.execute), slot = operation.reads.front(),
                       now = find_special_register(instruction.operands.back().text)](Warp& warp,
                                                                                      Mask lanes) {
    warp.write(slot).fill(now(warp, 0));
    execute(warp, lanes);
  };
}

}  // namespace

std::string Kernel::describe_line(int pc) const {
  const Instruction& instruction = entry->instructions[pc];
  std::string line = module->describe(instruction.line);
  if (instruction.line == instruction.kernel_line) return line;
  return line + ", inlined at " + module->describe(instruction.kernel_line);
}

Kernel decode_kernel(const Module& module, const std::string& name, DeviceMemory& memory,
                     Globals& globals) {
  Kernel kernel;
  kernel.module = &module;
  kernel.entry = &module.entries.at(name);
  Symbols symbols(kernel, memory, globals);
  try {
    for (const Instruction& instruction : kernel.entry->instructions) {
      kernel.operations.push_back(decode_instruction(Decoder(instruction, kernel, symbols)));
      refresh_timer(kernel.operations.back(), instruction);
    }
  } catch (Stop& stop) {
    stop.report.source_line = kernel.describe_line(static_cast<int>(kernel.operations.size()));
    throw;
  }
  return kernel;
}

}  // namespace ptxsim

#include "cli/device_options.h"

#include <fmt/format.h>

#include "core/fail.h"
#include "io/machine.h"
#include "problems/gpu.h"

namespace solkern::cli {

void DeviceOptions::add_to(CLI::App& command) {
  command
      .add_option("--device", device_, "Where the kernels run (default: cuda if there is a GPU)")
      ->check(CLI::IsMember({"cpu", "cuda"}).description(""))
      ->type_name("cpu|cuda");
  command.add_option("--threads", threads_, "CPU threads (default: one for each core)")
      ->check(CLI::Range(1, kMaxThreads).description(""));
  command.add_option("--config", config_, "Force settings of the CUDA kernels")
      ->type_name("SETTING=OPTION,...");
  command.add_option("--tuning-table", tuning_table_, "Use a table from `solkern tune`")
      ->type_name("FILE");
}

eval::DeviceChoice DeviceOptions::choose() const {
  const bool is_cuda = device_.empty() ? cuda_problem(tuning_table_).empty() : device_ == "cuda";
  if (!is_cuda && !config_.empty())
    fail_argument("--config is for the CUDA kernels, not the CPU's");
  if (!is_cuda && !tuning_table_.empty())
    fail_argument("--tuning-table is for the CUDA kernels, not the CPU's");
  return {is_cuda, threads_, config_, tuning_table_};
}

Context DeviceOptions::make_cuda_context(std::string_view command) const {
  if (device_ == "cpu") fail_argument("{} is for the CUDA kernels, not the CPU's", command);
  DeviceOptions on_cuda = *this;
  on_cuda.device_ = "cuda";
  return on_cuda.make_context();
}

std::string cuda_problem(const std::string& tuning_table) {
  try {
    Context::cuda(0, nullptr, {tuning_table});
    return {};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::system) throw;
    return error.what();
  }
}

std::string describe(const Context& context) {
  if (const cuda::Gpu* gpu = eval::gpu_of(context)) {
    return fmt::format("{}, {}", gpu->device.name, context.instruction_set());
  }
  return fmt::format("{}, {}, {} thread{}", eval::cpu_model(), context.instruction_set(),
                     context.threads(), context.threads() == 1 ? "" : "s");
}

}  // namespace solkern::cli

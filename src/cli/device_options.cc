#include "cli/device_options.h"

#include <fmt/format.h>
#include <omp.h>

#include "bench/machine.h"
#include "core/context_state.h"

namespace solkern::cli {

void DeviceOptions::add_to(CLI::App& command) {
  command.add_option("--device", device_, "Where the kernels run")
      ->check(CLI::IsMember({"cpu", "cuda"}).description(""))
      ->type_name("cpu|cuda");
  command.add_option("--threads", threads_, "CPU threads (default: one for each core)")
      ->check(CLI::Range(1, kMaxThreads).description(""));
}

Context DeviceOptions::make_context() const {
  if (threads_ > 0) omp_set_num_threads(threads_);  // For the reference and the inputs too.
  return device_ == "cuda" ? Context::cuda() : Context::cpu({.threads = threads_});
}

std::string describe(const Context& context) {
  return fmt::format("{}, {}, {} thread{}", bench::cpu_model(), context.instruction_set(),
                     context.threads(), context.threads() == 1 ? "" : "s");
}

}  // namespace solkern::cli

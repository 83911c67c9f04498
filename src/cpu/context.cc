#include <omp.h>

#include <algorithm>
#include <cstdlib>

#include "core/context_state.h"
#include "core/fail.h"

namespace solkern {

Context Context::cpu(const CpuOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail_argument("Context::cpu: threads must be from 0 to {}, got {}", kMaxThreads,
                  options.threads);
  }
  std::string_view name = options.instruction_set;
  const char* from_environment = std::getenv("SOLKERN_INSTRUCTION_SET");
  if (name.empty() && from_environment != nullptr) name = from_environment;
  const Isa isa = choose_instruction_set(name);
  return Context(std::make_unique<State>(State{
      .threads = options.threads, .isa = isa, .instruction_set = std::string(to_string(isa))}));
}

int Context::threads() const {
  return state_->threads > 0 ? state_->threads : std::min(omp_get_max_threads(), kMaxThreads);
}

}  // namespace solkern

#include "cli/json.h"

#include <fmt/format.h>

#include "core/fail.h"
#include "io/machine.h"
#include "problems/gpu.h"

namespace solkern::cli {

Json machine_json(const Context& context) {
  const cuda::Gpu* gpu = eval::gpu_of(context);
  return {{"version", version()},
          {"device", to_string(context.device())},
          {"cpu", eval::cpu_model()},
          {"gpu", gpu != nullptr ? Json(gpu->device.name) : Json()},
          {"simulated", eval::is_simulated(context)},
          {"instruction_set", context.instruction_set()},
          {"threads", context.threads()}};
}

Json axes_json(const eval::Problem& problem, const eval::Case& which) {
  Json axes = Json::object();
  for (size_t i = 0; i < problem.axes.size(); ++i) axes[problem.axes[i].name] = which.axes[i];
  return axes;
}

void print_json(const Json& json) { fmt::print("{}\n", json.dump(2)); }

}  // namespace solkern::cli

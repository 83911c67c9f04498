#include "ops/gated_delta_rule/cuda/scan_plan.h"

#include "core/arithmetic.h"
#include "ops/gated_delta_rule/cuda/split.h"

namespace solkern::cuda {
namespace {

const Setting kFirstPass("delta_first_pass", {"launch", "fused"}, Bits::same);
const Setting kStages("delta_stages", {"1", "2"}, Bits::same);

int64_t waves_of(const DeviceInfo& device, const DeltaKernelParams& p, int columns) {
  return ceil_div(p.blocks_of(columns), device.multiprocessors);
}

// A scan that prepares its own chunks saves a launch, but prepares them one after another, and
// shares no K·Kᵀ among blocks. Sequences of one chunk are always fused: their blocks would
// otherwise have nothing to do while the prepared chunk is fetched.
bool chooses_fusion(const LaunchPlan& plan, const DeltaKernelParams& p, int64_t waves) {
  constexpr int64_t kChunksWorthALaunch = 3;
  const bool is_short =
      p.chunks_in_sequence == 1 || waves * p.chunks_in_sequence <= kChunksWorthALaunch;
  return plan.choose(kFirstPass, is_short ? 1 : 0) == 1;
}

// The second stage must not take the room of another block.
bool chooses_two_stages(const LaunchPlan& plan, const DeltaScan& scan, int64_t waves) {
  const DeviceInfo& device = plan.device();
  const int64_t blocks = device.blocks_that_fit(scan.shared_bytes_with_two_stages);
  if (blocks == 0) return false;
  constexpr int kThreadsThatFillTheRegisters = 256;
  const int64_t wanted = std::min({waves, device.blocks_that_fit(scan.kernel.shared_bytes),
                                   int64_t{kThreadsThatFillTheRegisters / scan.kernel.threads}});
  return plan.choose(kStages, blocks >= wanted ? 1 : 0) == 1;
}

}  // namespace

double delta_scan_cost(const DeviceInfo& device, const DeltaKernelParams& p, int columns,
                       int products) {
  constexpr int kReadingKeys = 100;  // Every block reads all of q, k and the prepared chunk.
  const bool adds_copies = round_up(p.value_size, 32) % columns != 0;
  return static_cast<double>(waves_of(device, p, columns)) * (products + kReadingKeys) *
         (adds_copies ? 2 : 1);
}

void launch_delta_scan(LaunchPlan& plan, DeltaKernelParams p, const DeltaScan& scan) {
  const int64_t waves = waves_of(plan.device(), p, scan.columns);
  Kernel<DeltaKernelParams> kernel = scan.kernel;
  if (chooses_fusion(plan, p, waves)) {
    kernel.shared_bytes = scan.shared_bytes_when_fused;
  } else {
    p.prepared = launch_delta_first_pass(plan, p);
    p.has_two_stages = chooses_two_stages(plan, scan, waves);
    if (p.has_two_stages) kernel.shared_bytes = scan.shared_bytes_with_two_stages;
    // A dependent launch fills the multiprocessors that the first pass leaves first. Asking for
    // half of the shared memory keeps two blocks from landing on one while others stay empty.
    if (waves == 1 && plan.chains_launches()) {
      const auto half = static_cast<int>(plan.device().shared_in_multiprocessor / 2);
      kernel.shared_bytes = std::max(kernel.shared_bytes, half);
    }
  }
  launch_delta_passes(plan, p, scan.columns, [&](const DeltaKernelParams& pass) {
    plan.launch(kernel, pass.tasks(), pass);
  });
}

}  // namespace solkern::cuda

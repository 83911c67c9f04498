// Y = (C·Bᵀ ∘ D)·X, where D[i,j] = exp(a[j+1] + … + a[i]) for j ≤ i, on wgmma or tcgen05. It is for
// bfloat16 and chunks of 65 to 128 tokens.
//
// Each multiprocessor has one block, which takes a run of the panels of 64 columns of all chunks
// and heads. Two warpgroups have 64 rows of the triangle each. They keep those rows of C·Bᵀ in
// registers while the run stays in one group, and decay them into a left operand for each head.
// Four more warps run ahead: one fetches C, B and X by TMA, one sums the decays, and two check X.
#include <numeric>

#include "core/arithmetic.h"
#include "cuda/ptx/dependent_launch.cuh"
#include "cuda/warpgroup/warpgroup.cuh"
#include "ops/ssd_diagonal/cuda/panel_stream.cuh"

namespace solkern::cuda::ssd::streamed {
namespace {

constexpr int kThreads = (kGroups + 1) * kWarpgroupThreads;

// The 64 rows that end at token kDepth. Each warp has a band of 16.
template <int kDepth>
class Rows {
 public:
  SOLKERN_DEVICE Rows(const Params& p, Warpgroup& group)
      : p_(p), group_(group), scores_(group.place(kLength)) {}

  SOLKERN_DEVICE void run() {
    for (unsigned n = 0; n < Panel::count(p_); ++n) {
      const Panel panel(p_, n);
      if (panel.starts_group) form_gram();
      if (panel.starts_head) decay_gram();
      store(multiply(n), panel, shared().outputs[uniform_warp_index()][n % 2]);
    }
    wait_for_stores();
  }

 private:
  static constexpr int kFirstRow = kDepth - kWarpgroupRows;
  using Y = Accumulator<kFragment, kPanel>;

  static SOLKERN_DEVICE Shared& shared() { return Shared::get(); }

  SOLKERN_DEVICE void form_gram() {
    auto& ring = shared().gram_ring;
    Sums<kDepth> sums(group_.place(0));
    int i = 0;
    do {
      const auto& tiles = shared().gram_tiles[ring.stage(gram_item_)];
      ring.wait_until_filled(gram_item_);
      group_.start(
          add_product_to<kType, kPanel>(sums, from(tiles.c, kFirstRow), from(tiles.b), i > 0));
      group_.wait(sums);
      ring.release(gram_item_++);
    } while (++i < p_.state_panels);
    gram_ = sums.read();
  }

  SOLKERN_DEVICE void decay_gram() {
    auto& ring = shared().decay_ring;
    ring.wait_until_filled(decay_item_);
    const HeadDecay<kLength>& head = shared().decays[ring.stage(decay_item_)];
    const BandDecay<kLength> band(head, row_);
    const bool has_risen = head.has_risen(row_ + kFragment - 1);
    Operand<kFragment, kDepth> scores{};
    SOLKERN_UNROLL
    for (int column = 0; column < kDepth; column += kFragment) {
      if (column > kFirstRow && column > row_) break;
      const FloatFragment gram = gram_.block(0, column);
      const bool is_diagonal = column >= kFirstRow && column == row_;
      FloatFragment block;
      if (!is_diagonal) block = band.apply(gram, column);
      if (is_diagonal || has_risen) {
        const FloatFragment direct = head.sums.apply(gram, row_, column);
        block.for_each([&](float& value, Place at) {
          if (is_diagonal || head.has_risen(row_ + at.row)) value = direct[at];
        });
      }
      scores.fragments[0][column / kFragment] = narrow<kType>(block);
    }
    scores_.write(scores);
    ring.release(decay_item_++);
  }

  SOLKERN_DEVICE Y multiply(unsigned n) {
    const uint32_t stage = shared().x_ring.stage(n);
    Sums<kPanel> sums(group_.place(kLength + kLength / 2));
    shared().x_ring.wait_until_filled(n);
    shared().checked.wait_until_filled(n);
    group_.start(set_to_product<kType, kDepth>(sums, scores_, transposed(shared().x[stage])));
    group_.wait(sums, scores_);
    Y y = sums.read();
    if (const NonFinite& non_finite = shared().non_finite[stage]; non_finite.is_found)
        [[unlikely]] {
      y.for_each([&](float& value, Place at) {
        if (row_ + at.row >= non_finite.first_tokens[at.column]) value = kNaN;
      });
    }
    shared().x_ring.release(n);
    return y;
  }

  SOLKERN_DEVICE void store(const Y& y, const Panel& panel,
                            AlignedTile<kFragment, kPanel>& tile) const {
    wait_for_stores<1>();
    __syncwarp();
    put<kPanel>(tile, 0, 0, rounded<kType>(y));
    fence_for_async_readers();
    __syncwarp();
    if (is_elected())
      rows_of(tile).store(p_.output, panel.column, panel.head, row_, panel.chunk, panel.batch_item);
  }

  const Params& p_;
  Warpgroup& group_;
  int row_ = uniform_warp_index() * kFragment;
  uint32_t gram_item_ = 0;
  uint32_t decay_item_ = 0;
  Accumulator<kFragment, kDepth> gram_;
  LeftOperand<kDepth> scores_;
};

__global__ void __launch_bounds__(kThreads, 1)
    ssd_diagonal_warpgroups(const __grid_constant__ Params p) {
  Shared& shared = Shared::get();
  const int helper = uniform_warp_index() - kProductWarps;
  if (helper == 0 && is_elected()) {
    for (const TensorMap* map : {&p.c, &p.b, &p.x, &p.output}) prefetch_map(*map);
    shared.set_up();
  }
  Warpgroup::set_up(shared.groups);
  follow_earlier_launch();
  if (helper < 0) {
    Warpgroup group(shared.groups, warpgroup_index());
    group.index() == 0 ? Rows<kWarpgroupRows>(p, group).run() : Rows<kLength>(p, group).run();
    group.tear_down(shared.groups);
  } else if (helper == 0) {
    if (is_elected()) fetch_tiles(p);
  } else if (helper == 1) {
    sum_decays(p);
  } else {
    check_panels(p, helper - 2);
  }
}

int64_t panels_in_group(const SsdDiagonalCall& call) {
  return int64_t{call.heads_in_group} * call.panels_in_head;
}

int64_t all_panels(const SsdDiagonalCall& call) {
  return call.batch * call.chunks * call.groups * panels_in_group(call);
}

struct Division {
  int64_t panels_in_block;
  double bytes;  // That the busiest multiprocessor moves.
};

// A run reads C and B of each group that it meets, so a longer one that meets fewer may be faster.
Division best_division(const DeviceInfo& device, const SsdDiagonalCall& call) {
  constexpr int64_t kLengthsTried = 16;
  const int64_t in_group = panels_in_group(call);
  const int64_t shortest = std::max<int64_t>(ceil_div(all_panels(call), device.multiprocessors), 1);
  Division best{0, kInfinity};
  for (int64_t panels = shortest; panels < shortest + kLengthsTried; ++panels) {
    const int64_t groups = ceil_div(in_group - std::gcd(panels, in_group) + panels, in_group);
    const auto bytes =
        static_cast<double>(2 * (panels + groups * call.state_panels) * sizeof(Tile));
    if (bytes < best.bytes) best = {panels, bytes};
  }
  return best;
}

// In the order of Params.
std::array<MappedTensor, 4> mapped_tensors(const SsdDiagonalCall& call) {
  const auto mapped = [&](const View<5>& view, int64_t size, int panels, int rows) {
    return MappedTensor(view.data, int64_t{kPanel} * panels,
                        {{size, view.strides[3]},
                         {call.length, view.strides[2], rows},
                         {call.chunks, view.strides[1]},
                         {call.batch, view.strides[0]}});
  };
  const int64_t heads = call.groups * call.heads_in_group;
  return {mapped(call.x, heads, call.panels_in_head, kLength),
          mapped(call.b, call.groups, call.state_panels, kLength),
          mapped(call.c, call.groups, call.state_panels, kLength),
          mapped(call.output, heads, call.panels_in_head, kFragment)};
}

bool serves(const DeviceInfo& device, const SsdDiagonalCall& call) {
  return has_warpgroups(device) && call.x.dtype == kType && call.length > kWarpgroupRows &&
         call.length <= kLength && all_panels(call) <= INT32_MAX &&
         std::ranges::all_of(mapped_tensors(call), &MappedTensor::can_be_mapped);
}

void launch(LaunchPlan& plan, const SsdDiagonalCall& call) {
  static_assert(sizeof(Shared) <= 227 * 1024);
  if (!plan.launches()) return;
  const auto [x, b, c, output] = mapped_tensors(call);
  const int64_t panels_in_block = best_division(plan.device(), call).panels_in_block;
  plan.launch(Kernel<Params>{ssd_diagonal_warpgroups, kThreads, sizeof(Shared)},
              ceil_div(all_panels(call), panels_in_block),
              {.x = x.encode(),
               .b = b.encode(),
               .c = c.encode(),
               .output = output.encode(),
               .a = call.a,
               .panels_in_head = Divisor(call.panels_in_head),
               .heads_in_group = Divisor(call.heads_in_group),
               .groups = Divisor(call.groups),
               .chunks = Divisor(call.chunks),
               .panels = static_cast<unsigned>(all_panels(call)),
               .panels_in_block = static_cast<unsigned>(panels_in_block),
               .state_panels = call.state_panels,
               .length = call.length});
}

const KernelRegistration kWarpgroups(
    ssd_diagonal_kernels,
    {.name = "warpgroups",
     .serves = serves,
     .cost = [](const DeviceInfo& device,
                const SsdDiagonalCall& call) { return best_division(device, call).bytes; },
     .launch = launch});

}  // namespace
}  // namespace solkern::cuda::ssd::streamed

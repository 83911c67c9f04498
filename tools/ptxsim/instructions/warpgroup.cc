// wgmma. Each of a warpgroup's four warps makes 16 of its 64 rows, which it holds as mma.sync
// would: four registers for every 8 columns. A left operand in registers is also held as mma.sync's
// is.
#include "execution/block.h"
#include "execution/shared_matrix.h"
#include "instructions/families.h"
#include "instructions/whole_warp.h"

namespace ptxsim {
namespace {

constexpr int kRows = 16;

struct WarpgroupProduct {
  void operator()(Warp& warp, Mask lanes) const {
    require_whole_warp(lanes);
    if (warp.index() / 4 >= warp.block().grid().warps_in_block() / 4)
      throw Stop(Fault::undefined_behaviour, "its warpgroup lacks some warps");
    AsyncWork& work = warp.async_work();
    const bool is_left_in_registers = a.size() > 1;
    work.start_product(sums, is_left_in_registers ? a : std::vector<Slot>());
    const auto read = [&](Slot descriptor, bool is_transposed, int first_row, int rows) {
      return SharedMatrix::for_warpgroup(warp.read(descriptor)[0], is_transposed)
          .read(warp, 0, warp.block(), first_row, rows, type, work.warpgroup_reads());
    };
    const auto columns = static_cast<int>(2 * sums.size());
    const std::vector<float> left =
        is_left_in_registers ? read_registers(warp)
                             : read(a[0], transposes_a, kRows * (warp.index() % 4), kRows);
    const std::vector<float> right = read(b, transposes_b, 0, columns);
    std::vector<float> product(size_t{kRows} * columns);
    for (size_t row = 0; row < kRows; ++row)
      add_row_product(&product[row * columns], &left[row], kRows, right);

    const bool adds = (warp.test(accumulates) & 1) != 0;
    for (int i = 0; i < std::ssize(sums); ++i) {
      Lanes& values = warp.write(sums[i]);
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const float added =
            product[(lane / 4 + i / 2 % 2 * 8) * columns + i / 4 * 8 + lane % 4 * 2 + i % 2];
        values[lane] = float32_bits(
            added + (adds ? std::bit_cast<float>(static_cast<uint32_t>(values[lane])) : 0.0F));
      }
    }
    ++warp.counts().tensor_core_instructions;
    const int64_t flops = int64_t{2} * kRows * columns * SharedMatrix::kDepth;
    warp.counts().tensor_core_flops += flops;
    warp.work().wgmma_flops += flops;
    // The four warps share one read of B.
    const int rows_read = (is_left_in_registers ? 0 : kRows) + columns / 4;
    warp.block().work().shared_bytes += int64_t{2} * rows_read * SharedMatrix::kDepth;
  }

  // Returns [kDepth][kRows].
  std::vector<float> read_registers(const Warp& warp) const {
    const std::vector<float>& value_of_bits = values_of_type(type);
    std::vector<float> values(size_t{kRows} * SharedMatrix::kDepth);
    for (int square = 0; square < 4; ++square) {
      for (int element = 0; element < 2 * kWarpSize; ++element) {
        values[(square / 2 * 8 + element % 8) * kRows + square % 2 * 8 + element / 8] =
            value_of_bits[warp.read(a[square])[element / 2] >> element % 2 * 16 & UINT16_MAX];
      }
    }
    return values;
  }

  Type type;
  std::vector<Slot> sums;
  std::vector<Slot> a;  // A descriptor, or four registers.
  Slot b;
  Predicate accumulates;
  bool transposes_a = false;
  bool transposes_b = false;
};

Execute multiply(Decoder& decoder) {
  const std::string shape(decoder.take_starting("m64n"));
  decoder.require({"f32"});
  const std::string_view name = decoder.require({"f16", "bf16"});
  decoder.require({name});
  decoder.has_role(Operation::Role::accumulates);
  WarpgroupProduct product{Type::named(name).value(), decoder.targets(), decoder.sources(),
                           decoder.source(), decoder.predicate()};
  if (shape != text("{}k16", 2 * product.sums.size()))
    decoder.unsupported("its sums have the wrong size");
  for (int operand = 0; operand < 2; ++operand) {
    if (decoder.number() != 1) decoder.unsupported("negated operands are unknown");
  }
  if (product.a.size() == 1) {
    product.transposes_a = decoder.number() != 0;
  } else if (product.a.size() != 4) {
    decoder.unsupported("its left operand has the wrong size");
  }
  product.transposes_b = decoder.number() != 0;
  return product;
}

// The four warps meet here, so that whichever of them waits finds all their parts started.
void commit(Warp& warp, Mask /*lanes*/) {
  warp.async_work().warpgroup_products().commit();
  warp.async_work().warpgroup_reads().commit();
  warp.block().meet_warpgroup(warp);
}

void wait(Warp& warp, int64_t pending) {
  WorkGroups& products = warp.async_work().warpgroup_products();
  products.wait(pending, warp, 0);
  for (int i = 0; i < 4; ++i) {
    WorkGroups& reads = warp.block().warp(warp.index() / 4 * 4 + i).async_work().warpgroup_reads();
    reads.finish(products.finished(), warp, 0);
  }
}

Execute warpgroup(Decoder& decoder) {
  take_whole_warp(decoder);
  const std::string_view action =
      decoder.require({"mma_async", "fence", "commit_group", "wait_group"});
  if (action == "mma_async") return multiply(decoder);
  if (action == "fence") return [](Warp& warp, Mask) { warp.async_work().fence_registers(); };
  if (action == "commit_group") return commit;
  return [pending = decoder.number()](Warp& warp, Mask) { wait(warp, pending); };
}

}  // namespace

Family warpgroup_instructions() { return {{"wgmma", warpgroup}}; }

}  // namespace ptxsim

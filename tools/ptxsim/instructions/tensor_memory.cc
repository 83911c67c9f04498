// tcgen05: tensor memory, and the products into it that one thread starts for a block or a pair.
#include "execution/cluster.h"
#include "execution/shared_matrix.h"
#include "instructions/families.h"
#include "instructions/memory_modifiers.h"
#include "instructions/whole_warp.h"

namespace ptxsim {
namespace {

constexpr int kRows = TensorMemory::kLanes;

int take_blocks(Decoder& decoder) {
  return decoder.require({"cta_group::1", "cta_group::2"}) == "cta_group::2" ? 2 : 1;
}

// The race detector's number for a column of one warp's lanes.
int64_t watched(Block& block, int64_t lane, int64_t column) {
  return block.watched(block.grid().tensor_memory_offset() +
                       (lane / kWarpSize * kTensorColumns + column) * kWatchedColumnBytes);
}

// In a pair, a warp of each block does this, and both get the same columns.
Execute allocate(Decoder& decoder) {
  decoder.require({"b32"});
  const Address result = decoder.address(decoder.take_space());
  const Slot columns = decoder.source();
  decoder.may_write_shared(result.space, 4);
  return [=](Warp& warp, Mask lanes) {
    require_whole_warp(lanes);
    const uint32_t address =
        warp.block().tensor_memory().allocate(static_cast<uint32_t>(warp.read(columns)[0]));
    write_bytes(warp, access(warp, 1, result, 4, Use::write)[0], address, 4);
  };
}

// Freeing counts as writing, so that it must follow every use.
Execute deallocate(Decoder& decoder) {
  decoder.require({"b32"});
  const Slot address = decoder.source();
  const Slot count = decoder.source();
  return [=](Warp& warp, Mask lanes) {
    require_whole_warp(lanes);
    const auto first = static_cast<uint32_t>(warp.read(address)[0]);
    const auto columns = static_cast<uint32_t>(warp.read(count)[0]);
    Block& block = warp.block();
    block.tensor_memory().free(first, columns);
    for (int lane = 0; lane < kRows; lane += kWarpSize) {
      block.races().check(warp.thread_number(0), warp.pc(), Use::write, watched(block, lane, first),
                          columns * kWatchedColumnBytes);
    }
  };
}

// With 32x32b each thread gets a row. With 16x256b they get 16 rows as mma.sync holds them.
Execute load(Decoder& decoder) {
  take_whole_warp(decoder);
  decoder.require({"b32"});
  const bool is_by_rows = decoder.require({"32x32b", "16x256b"}) == "32x32b";
  const int columns = std::stoi(std::string(decoder.take_starting("x"))) * (is_by_rows ? 1 : 8);
  const std::vector<Slot> targets = decoder.targets();
  const Address address = decoder.address(Space::generic);
  if (std::ssize(targets) != (is_by_rows ? columns : columns / 2))
    decoder.unsupported("it has the wrong count of registers");
  return [=](Warp& warp, Mask lanes) {
    require_whole_warp(lanes);
    const auto at = static_cast<uint32_t>(address.evaluate(warp)[0]);
    const int64_t first_lane = at >> 16;
    const int64_t column = at & UINT16_MAX;
    if (first_lane / kWarpSize != warp.index() % 4 || first_lane % (is_by_rows ? 32 : 16) != 0) {
      throw Stop(Fault::out_of_bounds, text("warp {} cannot read from lane {} of tensor memory",
                                            warp.index(), first_lane));
    }
    Block& block = warp.block();
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int i = 0; i < std::ssize(targets); ++i) {
        const float* row = block.tensor_memory().cells(
            first_lane + (is_by_rows ? lane : lane / 4 + i / 2 % 2 * 8), column, columns);
        warp.write(targets[i])[lane] =
            std::bit_cast<uint32_t>(row[is_by_rows ? i : i / 4 * 8 + lane % 4 * 2 + i % 2]);
      }
    }
    block.races().check(warp.thread_number(0), warp.pc(), Use::read,
                        watched(block, first_lane, column), columns * kWatchedColumnBytes);
  };
}

// Each block has 128 rows of A and of the sums. In a pair, each also has half of B's rows.
struct Product {
  void operator()(Warp& warp, Mask lanes) const {
    for_each_lane(lanes, [&](int lane) { run(warp, lane); });
  }

  void run(Warp& warp, int lane) const {
    const auto shape = static_cast<uint32_t>(warp.read(description)[lane]);
    const auto field = [&](int shift, int bits) {
      return static_cast<int>(shape >> shift & ((1U << bits) - 1));
    };
    const int columns = 8 * field(17, 6);
    const bool is_plain = field(0, 7) == 16 && field(7, 3) <= 1 && field(7, 3) == field(10, 3) &&
                          field(13, 2) == 0 && field(29, 3) == 0;
    const auto is_masked = [&](Slot slot) {
      return static_cast<uint32_t>(warp.read(slot)[lane]) != 0;
    };
    if (!is_plain || 16 * field(24, 5) != kRows * blocks ||
        std::any_of(disabled_lanes.begin(), disabled_lanes.end(), is_masked)) {
      throw Stop(Fault::unsupported, text("the instruction descriptor {:#x}", shape), lane);
    }
    if (columns < 16 || columns > 256 || columns % 16 != 0)
      throw Stop(Fault::undefined_behaviour, text("a product of {} columns", columns), lane);

    const Type type{field(7, 3) == 1 ? Type::brain_float : Type::ieee_float, 16};
    WorkGroups& work = warp.async_work().tensor_memory_products(lane);
    const auto block = [&](int i) -> Block& {
      return warp.block().cluster().block(warp.block().rank() / blocks * blocks + i);
    };
    const auto read = [&](Slot descriptor, int transposed_bit, int i, int rows) {
      return SharedMatrix::for_tensor_memory(warp.read(descriptor)[lane],
                                             field(transposed_bit, 1) != 0)
          .read(warp, lane, block(i), 0, rows, type, work);
    };
    std::vector<std::vector<float>> halves;
    halves.reserve(blocks);
    for (int i = 0; i < blocks; ++i) halves.push_back(read(b, 16, i, columns / blocks));
    const auto first = static_cast<uint32_t>(sums.evaluate(warp)[lane]);
    const bool adds = has_lane(warp.test(accumulates), lane);
    for (int i = 0; i < blocks; ++i) {
      const std::vector<float> left = read(a, 15, i, kRows);
      BlockWork& own = block(i).work();
      own.tcgen05_flops += int64_t{2} * kRows * columns * SharedMatrix::kDepth;
      own.shared_bytes += int64_t{2} * (kRows + columns / blocks) * SharedMatrix::kDepth;
      for (int row = 0; row < kRows; ++row) {
        float* cells = block(i).tensor_memory().cells(row, first, columns);
        if (!adds) std::fill_n(cells, columns, 0.0F);
        for (int half = 0; half < blocks; ++half)
          add_row_product(cells + half * columns / blocks, &left[row], kRows, halves[half]);
        if (row % kWarpSize == 0) hold(warp, lane, watched(block(i), row, first), columns, work);
      }
    }
    ++warp.counts().tensor_core_instructions;
    warp.counts().tensor_core_flops += int64_t{2} * kRows * blocks * columns * SharedMatrix::kDepth;
  }

  static void hold(Warp& warp, int lane, int64_t first, int columns, WorkGroups& work) {
    const auto bytes = static_cast<int>(columns * kWatchedColumnBytes);
    RaceDetector& races = warp.block().races();
    races.check(warp.thread_number(lane), warp.pc(), Use::product_write, first, bytes);
    work.add([=, &races, pc = warp.pc()](Warp& own, int own_lane) {
      races.complete(races.now(own.thread_number(own_lane), pc, Use::product_write), first, bytes);
    });
  }

  int blocks;
  Address sums;
  Slot a;
  Slot b;
  Slot description;
  std::vector<Slot> disabled_lanes;
  Predicate accumulates;
};

Execute multiply(Decoder& decoder) {
  decoder.require({"kind::f16"});
  return Product{
      take_blocks(decoder), decoder.address(Space::generic),
      decoder.source(),     decoder.source(),
      decoder.source(),     decoder.next_is_list() ? decoder.sources() : std::vector<Slot>(),
      decoder.predicate()};
}

// The thread's products so far end, and then one arrival is made at the barrier in each block.
Execute commit(Decoder& decoder) {
  take_blocks(decoder);
  decoder.require({"mbarrier::arrive::one"});
  decoder.require({"b64"});
  const bool multicasts = decoder.take("multicast::cluster");
  const Address address = decoder.address(decoder.take_space());
  const Slot ranks = multicasts ? decoder.source() : Slot{};
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      WorkGroups& work = warp.async_work().tensor_memory_products(lane);
      work.commit();
      work.wait(0, warp, lane);
      const SharedPlace barrier = SharedPlace::at(warp, lane, address, 8, 8);
      for_each_lane(
          multicasts ? static_cast<uint16_t>(warp.read(ranks)[lane]) : 1U << barrier.block->rank(),
          [&](int rank) { Mbarrier::at(barrier.in_block(rank), warp, lane).arrive(warp, 1); });
    });
  };
}

Execute tensor_core(Decoder& decoder) {
  decoder.uses_tensor_memory();
  if (!decoder.take_any({"fence::before_thread_sync", "fence::after_thread_sync"}).empty())
    return [](Warp&, Mask) {};
  const std::string_view action = decoder.require(
      {"mma", "commit", "ld", "wait::ld", "alloc", "dealloc", "relinquish_alloc_permit"});
  if (action == "mma") return multiply(decoder);
  if (action == "commit") return commit(decoder);
  if (action == "ld") return load(decoder);
  take_whole_warp(decoder);
  if (action == "wait::ld") {
    return
        [](Warp& warp, Mask) { warp.block().races().synchronise_lanes(warp.number(), kAllLanes); };
  }
  take_blocks(decoder);
  if (action == "alloc") return allocate(decoder);
  if (action == "dealloc") return deallocate(decoder);
  return [](Warp& warp, Mask) { warp.block().tensor_memory().give_up_allocating(); };
}

}  // namespace

Family tensor_memory_instructions() { return {{"tcgen05", tensor_core}}; }

}  // namespace ptxsim

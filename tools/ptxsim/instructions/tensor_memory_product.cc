// tcgen05: the products into tensor memory that one thread starts for a block or a pair.
#include "checks/report.h"
#include "execution/cluster.h"
#include "execution/shared_matrix.h"
#include "instructions/memory_modifiers.h"
#include "instructions/tensor_memory.h"

namespace ptxsim {
namespace {

constexpr int kDepth = SharedMatrix::kDepth;

// The fields of an instruction descriptor.
struct Shape {
  Shape(uint32_t word, int blocks, int lane) {
    const auto field = [&](int shift, int bits) {
      return static_cast<int>(word >> shift & ((1U << bits) - 1));
    };
    rows = 16 * field(24, 5) / blocks;
    columns = 8 * field(17, 6);
    type = {field(7, 3) == 1 ? Type::brain_float : Type::ieee_float, 16};
    transposes_a = field(15, 1) != 0;
    transposes_b = field(16, 1) != 0;
    const bool is_plain = field(0, 7) == 16 && field(7, 3) <= 1 && field(7, 3) == field(10, 3) &&
                          field(13, 2) == 0 && field(29, 3) == 0;
    if (!is_plain || (rows != TensorMemory::kLanes && (rows != 64 || blocks != 1)))
      throw Stop(Fault::unsupported, text("the instruction descriptor {:#x}", word), lane);
    if (columns == 0 || columns > 256 || columns % (rows / 8) != 0)
      throw Stop(Fault::undefined_behaviour, text("a product of {} columns", columns), lane);
  }

  // 128 rows take all lanes. 64 take the lower or the upper band of each warp's 32.
  int64_t lane_of(int row, uint32_t address) const {
    const uint32_t first = address >> 16;
    if (first != 0 && (first != kBandLanes || rows != 64))
      throw Stop(Fault::misaligned, text("{} rows from lane {} of tensor memory", rows, first));
    return rows == 64 ? first + row / kBandLanes * kWarpSize + row % kBandLanes : row;
  }

  int rows;  // Of each block.
  int columns;
  Type type;
  bool transposes_a;
  bool transposes_b;
};

// Each block has its own rows of A and of the sums. In a pair, each also has half of B's rows.
struct Product {
  void operator()(Warp& warp, Mask lanes) const {
    for_each_lane(lanes, [&](int lane) { run(warp, lane); });
  }

  void run(Warp& warp, int lane) const {
    const Shape shape(static_cast<uint32_t>(warp.read(description)[lane]), blocks, lane);
    for (const Slot slot : disabled_lanes) {
      if (static_cast<uint32_t>(warp.read(slot)[lane]) != 0)
        throw Stop(Fault::unsupported, "products with disabled lanes", lane);
    }
    const auto block = [&](int i) -> Block& {
      return warp.block().cluster().block(warp.block().rank() / blocks * blocks + i);
    };
    const auto read = [&](Slot descriptor, bool is_transposed, int i, int rows) {
      block(i).work().shared_bytes += int64_t{2} * rows * kDepth;
      return SharedMatrix::for_tensor_memory(warp.read(descriptor)[lane], is_transposed)
          .read(warp, lane, block(i), 0, rows, shape.type,
                warp.async_work().tensor_memory_products(lane));
    };
    const int own_columns = shape.columns / blocks;
    std::vector<std::vector<float>> halves;
    halves.reserve(blocks);
    for (int i = 0; i < blocks; ++i) halves.push_back(read(b, shape.transposes_b, i, own_columns));
    const auto first = static_cast<uint32_t>(sums.evaluate(warp)[lane]);
    const bool adds = has_lane(warp.test(accumulates), lane);
    for (int i = 0; i < blocks; ++i) {
      const std::vector<float> left = a_in_tensor_memory
                                          ? read_left(warp, lane, block(i), shape, first)
                                          : read(a, shape.transposes_a, i, shape.rows);
      // 64 rows hold the tensor cores for as long as 128.
      block(i).work().tcgen05_flops += 2 * TensorMemory::kLanes * shape.columns * kDepth;
      for (int row = 0; row < shape.rows; ++row) {
        float* cells = hold(warp, lane, block(i), shape.lane_of(row, first), first & UINT16_MAX,
                            shape.columns, Use::product_write);
        if (!adds) std::fill_n(cells, shape.columns, 0.0F);
        for (const std::vector<float>& half : halves) {
          add_row_product(cells, &left[row], shape.rows, half);
          cells += own_columns;
        }
      }
    }
    ++warp.counts().tensor_core_instructions;
    warp.counts().tensor_core_flops += int64_t{2} * shape.rows * blocks * shape.columns * kDepth;
  }

  // Returns [kDepth][rows]. Each cell has two neighbouring columns.
  std::vector<float> read_left(Warp& warp, int lane, Block& block, const Shape& shape,
                               uint32_t first_sum) const {
    const auto first = static_cast<uint32_t>(a_in_tensor_memory->evaluate(warp)[lane]);
    if (shape.transposes_a || first >> 16 != first_sum >> 16) {
      throw Stop(Fault::undefined_behaviour,
                 "a left operand in tensor memory must lie as its sums do", lane);
    }
    const std::vector<float>& value_of_bits = values_of_type(shape.type);
    std::vector<float> values(size_t{kDepth} * shape.rows);
    for (int row = 0; row < shape.rows; ++row) {
      std::array<uint16_t, kDepth> bits;
      std::memcpy(bits.data(),
                  hold(warp, lane, block, shape.lane_of(row, first), first & UINT16_MAX, kDepth / 2,
                       Use::bulk_read),
                  sizeof(bits));
      for (int k = 0; k < kDepth; ++k) values[k * shape.rows + row] = value_of_bits[bits[k]];
    }
    return values;
  }

  // Returns a row's cells, which the thread's open group of products then has.
  static float* hold(Warp& warp, int lane, Block& block, int64_t row, int64_t column, int columns,
                     Use use) {
    float* cells = block.tensor_memory().cells(row, column, columns);
    if (row % kBandLanes != 0) return cells;
    const int64_t first = watched(block, row, column);
    const auto bytes = static_cast<int>(columns * kWatchedColumnBytes);
    RaceDetector& races = block.races();
    races.check(warp.thread_number(lane), warp.pc(), use, first, bytes);
    warp.async_work().tensor_memory_products(lane).add(
        [=, &races, when = races.now(warp.thread_number(lane), warp.pc(), use)](Warp&, int) {
          races.complete(when, first, bytes);
        });
    return cells;
  }

  int blocks;
  Address sums;
  std::optional<Address> a_in_tensor_memory{};
  Slot a{};
  Slot b{};
  Slot description{};
  std::vector<Slot> disabled_lanes{};
  Predicate accumulates{};
};

}  // namespace

Execute multiply_into_tensor_memory(Decoder& decoder) {
  decoder.require({"kind::f16"});
  Product product{take_blocks(decoder), decoder.address(Space::generic)};
  if (decoder.next_is_address()) {
    product.a_in_tensor_memory = decoder.address(Space::generic);
  } else {
    product.a = decoder.source();
  }
  product.b = decoder.source();
  product.description = decoder.source();
  if (decoder.next_is_list()) product.disabled_lanes = decoder.sources();
  product.accumulates = decoder.predicate();
  return product;
}

// The thread's products so far end, and then one arrival is made at the barrier in each block. That
// happens only when this barrier, or that of a later commit, is tested.
Execute commit_tensor_memory_products(Decoder& decoder) {
  take_blocks(decoder);
  decoder.require({"mbarrier::arrive::one"});
  decoder.require({"b64"});
  const bool multicasts = decoder.take("multicast::cluster");
  const Address address = decoder.address(decoder.take_space());
  const Slot ranks = multicasts ? decoder.source() : Slot{};
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      WorkGroups& work = warp.async_work().tensor_memory_products(lane);
      RaceDetector::Clock clock{};
      warp.block().races().release(warp.number(), clock);
      const SharedPlace place = SharedPlace::at(warp, lane, address, 8, 8);
      for_each_lane(
          multicasts ? static_cast<uint16_t>(warp.read(ranks)[lane]) : 1U << place.block->rank(),
          [&](int rank) {
            Mbarrier& barrier = Mbarrier::at(place.in_block(rank), warp, lane);
            work.add([&barrier, clock](Warp&, int) { barrier.arrive_late(clock); });
            barrier.add_transfer(warp, 0, [&work, &warp, lane, group = work.open_number()] {
              work.finish(group, warp, lane);
            });
          });
      work.commit();
    });
  };
}

}  // namespace ptxsim

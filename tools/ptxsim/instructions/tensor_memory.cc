// tcgen05: allocating tensor memory, and moving registers to and from it.
#include "instructions/tensor_memory.h"

#include "execution/cluster.h"
#include "instructions/families.h"
#include "instructions/memory_modifiers.h"
#include "instructions/whole_warp.h"

namespace ptxsim {
namespace {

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
    for (int lane = 0; lane < TensorMemory::kLanes; lane += kBandLanes) {
      block.races().check(warp.thread_number(0), warp.pc(), Use::write, watched(block, lane, first),
                          columns * kWatchedColumnBytes);
    }
  };
}

// Where a warp's registers lie in tensor memory. With 32x32b each thread has a row. With 16x256b
// the warp has 16 rows as mma.sync holds float32 sums, and with 16x128b as it holds 16-bit pairs.
class RegisterShape {
 public:
  explicit RegisterShape(Decoder& decoder) {
    take_whole_warp(decoder);
    decoder.require({"b32"});
    const std::string_view name = decoder.require({"32x32b", "16x256b", "16x128b"});
    neighbours_ = name == "32x32b" ? 0 : name == "16x256b" ? 2 : 1;
    columns_ = std::stoi(std::string(decoder.take_starting("x"))) * std::max(1, 4 * neighbours_);
  }

  void require_count(Decoder& decoder, const std::vector<Slot>& registers) const {
    if (std::ssize(registers) * kWarpSize != int64_t{lanes()} * columns_)
      decoder.unsupported("it has the wrong count of registers");
  }

  // Calls move(register's index, thread's lane, cell) for all of them, after the check for races.
  // Returns the watched bytes' starts.
  template <class Move>
  std::vector<int64_t> visit(Warp& warp, const Address& address, Use use, Move move) const {
    const auto at = static_cast<uint32_t>(address.evaluate(warp)[0]);
    const int64_t first_lane = at >> 16;
    const int64_t column = at & UINT16_MAX;
    if (first_lane / kWarpSize != warp.index() % 4 || first_lane % lanes() != 0) {
      throw Stop(Fault::out_of_bounds,
                 text("warp {} cannot {} lane {} of tensor memory", warp.index(),
                      use == Use::read ? "read from" : "write to", first_lane));
    }
    Block& block = warp.block();
    std::vector<int64_t> bands;
    for (int row = 0; row < lanes(); ++row) {
      float* cells = block.tensor_memory().cells(first_lane + row, column, columns_);
      if (row % kBandLanes == 0) {
        block.races().check(warp.thread_number(0), warp.pc(), use,
                            bands.emplace_back(watched(block, first_lane + row, column)),
                            watched_bytes());
      }
      for (int i = 0; i < columns_; ++i) {
        if (neighbours_ == 0) {
          move(i, row, cells[i]);
        } else {
          move((i / (4 * neighbours_) * 2 + row / 8) * neighbours_ + i % neighbours_,
               row % 8 * 4 + i / neighbours_ % 4, cells[i]);
        }
      }
    }
    return bands;
  }

  int watched_bytes() const { return static_cast<int>(columns_ * kWatchedColumnBytes); }

 private:
  int lanes() const { return neighbours_ == 0 ? kWarpSize : kBandLanes; }

  int neighbours_;  // The columns side by side that one thread of a row's four has.
  int columns_;
};

Execute load(Decoder& decoder) {
  const RegisterShape shape(decoder);
  const std::vector<Slot> targets = decoder.targets();
  const Address address = decoder.address(Space::generic);
  shape.require_count(decoder, targets);
  return [=](Warp& warp, Mask lanes) {
    require_whole_warp(lanes);
    shape.visit(warp, address, Use::read, [&](int index, int lane, float cell) {
      warp.write(targets[index])[lane] = std::bit_cast<uint32_t>(cell);
    });
  };
}

// Nothing may touch the cells until the warp's tcgen05.wait::st.
Execute store(Decoder& decoder) {
  const RegisterShape shape(decoder);
  const Address address = decoder.address(Space::generic);
  const std::vector<Slot> sources = decoder.sources();
  shape.require_count(decoder, sources);
  return [=](Warp& warp, Mask lanes) {
    require_whole_warp(lanes);
    const auto bands =
        shape.visit(warp, address, Use::bulk_write, [&](int index, int lane, float& cell) {
          cell = std::bit_cast<float>(static_cast<uint32_t>(warp.read(sources[index])[lane]));
        });
    warp.async_work().tensor_memory_stores().add(
        [bands, bytes = shape.watched_bytes(), pc = warp.pc()](Warp& own, int) {
          RaceDetector& races = own.block().races();
          for (const int64_t band : bands)
            races.complete(races.now(own.thread_number(0), pc, Use::bulk_write), band, bytes);
        });
  };
}

Execute tensor_core(Decoder& decoder) {
  decoder.uses_tensor_memory();
  if (!decoder.take_any({"fence::before_thread_sync", "fence::after_thread_sync"}).empty())
    return [](Warp&, Mask) {};
  const std::string_view action =
      decoder.require({"mma", "commit", "ld", "st", "wait::ld", "wait::st", "alloc", "dealloc",
                       "relinquish_alloc_permit"});
  if (action == "mma") return multiply_into_tensor_memory(decoder);
  if (action == "commit") return commit_tensor_memory_products(decoder);
  if (action == "ld") return load(decoder);
  if (action == "st") return store(decoder);
  take_whole_warp(decoder);
  if (action == "wait::st") {
    return [](Warp& warp, Mask) {
      warp.async_work().tensor_memory_stores().commit();
      warp.async_work().tensor_memory_stores().wait(0, warp, 0);
      warp.block().races().synchronise_lanes(warp.number(), kAllLanes);
    };
  }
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

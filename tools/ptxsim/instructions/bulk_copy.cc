// cp.async.bulk: the tensor memory accelerator, on plain bytes and through tensor maps.
#include "checks/report.h"
#include "execution/tensor_map.h"
#include "execution/transfers.h"
#include "instructions/families.h"
#include "instructions/memory_modifiers.h"

namespace ptxsim {
namespace {

// The global side of a copy, and how its bytes lie in shared memory.
class GlobalBox {
 public:
  GlobalBox(Decoder& decoder, size_t axes) : is_tensor_(axes > 0) {
    if (!is_tensor_) {
      address_ = decoder.address(Space::global);
      return;
    }
    std::tie(address_, coordinates_) = decoder.tensor_address();
    if (coordinates_.size() != axes) decoder.unsupported("it has the wrong count of coordinates");
  }

  void take_size(Decoder& decoder) {
    if (!is_tensor_) size_ = decoder.source();
  }

  bool is_same(const Warp& warp, int lane, int other) const {
    const auto agrees = [&](Slot slot) { return warp.read(slot)[lane] == warp.read(slot)[other]; };
    return agrees(address_.base) &&
           (is_tensor_ ? std::all_of(coordinates_.begin(), coordinates_.end(), agrees)
                       : agrees(size_));
  }

  struct Piece {
    std::byte* global;
    int64_t offset;  // From the start in shared memory, before any swizzle.
    int64_t bytes;
  };

  struct Layout {
    // Calls visit(global bytes, offset from `start`, count).
    template <class Visitor>
    void for_each_run(const SharedPlace& start, Visitor visit) const {
      for (const Piece& piece : pieces) {
        for (int64_t done = 0, count = 0; done < piece.bytes; done += count) {
          const int64_t offset = start.offset + piece.offset + done;
          count = std::min(16 - offset % 16, piece.bytes - done);
          visit(piece.global + done, swizzled(offset, swizzle_bytes) - start.offset, count);
        }
      }
    }

    int64_t bytes;
    int alignment;
    int64_t swizzle_bytes;
    std::vector<Piece> pieces{};
  };

  Layout resolve(Warp& warp, int lane, bool writes) const {
    return resolve(warp, lane, [&](uint64_t address, int64_t bytes) {
      return reach(warp, address, bytes, writes);
    });
  }

  // It is checked as a copy would be, and counts as no traffic.
  void prefetch(Warp& warp, int lane) const {
    resolve(warp, lane,
            [&](uint64_t address, int64_t bytes) { return find(warp, address, bytes); });
  }

 private:
  template <class Reach>
  Layout resolve(Warp& warp, int lane, Reach reach) const {
    if (!is_tensor_) {
      const uint64_t address = address_.evaluate(warp)[lane];
      const int64_t bytes = static_cast<uint32_t>(warp.read(size_)[lane]);
      if ((address | bytes) % 16 != 0)
        throw Stop(Fault::misaligned, "a bulk copy's address and size must be multiples of 16",
                   lane);
      return {bytes, 16, 16, {{reach(address, bytes), 0, bytes}}};
    }
    const TensorMap map = TensorMap::at(warp, lane, address_);
    if (map.axes != coordinates_.size())
      throw Stop(Fault::undefined_behaviour, text("the tensor map has {} axes", map.axes), lane);
    if (map.row_pitch() != map.row_bytes())
      throw Stop(Fault::unsupported, "boxes that are narrower than their swizzle");
    std::vector<int64_t> corner;
    corner.reserve(coordinates_.size());
    for (const Slot slot : coordinates_)
      corner.push_back(static_cast<int32_t>(warp.read(slot)[lane]));
    if (corner[0] * map.element_bytes % 16 != 0)
      throw Stop(Fault::misaligned, "a box must start at a multiple of 16 bytes", lane);
    Layout layout{map.rows() * map.row_bytes(), 128, map.swizzle_bytes};
    map.for_each_row(corner, [&](uint64_t address, int64_t offset, int64_t bytes) {
      layout.pieces.push_back({reach(address, bytes), offset, bytes});
    });
    return layout;
  }

  static std::byte* find(Warp& warp, uint64_t address, int64_t bytes) {
    Grid& grid = warp.block().grid();
    std::byte* pointer = grid.memory.find(address, bytes);
    if (pointer == nullptr)
      throw Stop(Fault::out_of_bounds,
                 text("a bulk copy of {} bytes at {}", bytes, grid.memory.describe(address)));
    return pointer;
  }

  static std::byte* reach(Warp& warp, uint64_t address, int64_t bytes, bool writes) {
    Grid& grid = warp.block().grid();
    std::byte* pointer = find(warp, address, bytes);
    grid.order->note(address, bytes, writes, warp.follows_earlier_launch());
    (writes ? warp.counts().global_bytes_written : warp.counts().global_bytes_read) += bytes;
    warp.counts().global_sectors +=
        static_cast<int64_t>((address + bytes + 31) / 32 - address / 32);
    if (grid.meter != nullptr) {
      using enum LaunchMeter::Access;
      grid.meter->note_global(warp, address, bytes, writes ? store : load_past_l1);
    }
    return pointer;
  }

  bool is_tensor_;
  Address address_{};
  std::vector<Slot> coordinates_;
  Slot size_{};
};

// With a multicast, each block gets the bytes and the signal at the same offsets. In a pair of
// blocks, the signal goes to the one that the barrier's address names.
Execute load(Decoder& decoder, size_t axes) {
  const Space space =
      decoder.require({"shared::cluster", "shared::cta", "shared"}) == "shared::cluster"
          ? Space::cluster
          : Space::shared;
  const bool multicasts = decoder.take("multicast::cluster");
  const int pair_bit = decoder.take_any({"cta_group::1", "cta_group::2"}) == "cta_group::2" ? 1 : 0;
  const Address destination = decoder.address(space);
  GlobalBox box(decoder, axes);
  box.take_size(decoder);
  const Address signal = decoder.address(space);
  const Slot ranks = multicasts ? decoder.source() : Slot{};
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const GlobalBox::Layout layout = box.resolve(warp, lane, false);
      const SharedPlace to =
          SharedPlace::at(warp, lane, destination, layout.bytes, layout.alignment);
      const SharedPlace barrier = SharedPlace::at(warp, lane, signal, 8, 8);
      if (((barrier.block->rank() ^ to.block->rank()) & ~pair_bit) != 0) {
        throw Stop(Fault::undefined_behaviour,
                   "a copy's mbarrier is not in the block that it writes to", lane);
      }
      std::vector<std::byte> image(layout.bytes);  // What is outside the tensor is zero.
      layout.for_each_run(to, [&](const std::byte* from, int64_t offset, int64_t count) {
        std::copy_n(from, count, &image.at(offset));
      });
      for_each_lane(
          multicasts ? static_cast<uint16_t>(warp.read(ranks)[lane]) : 1U << to.block->rank(),
          [&](int rank) {
            start_transfer(
                warp, lane, image, to.in_block(rank),
                barrier.in_block((rank & ~pair_bit) | (barrier.block->rank() & pair_bit)));
          });
    });
  };
}

Execute store(Decoder& decoder, size_t axes) {
  decoder.require({"shared::cta", "shared"});
  GlobalBox box(decoder, axes);
  const Address source = decoder.address(Space::shared);
  box.take_size(decoder);
  return [=](Warp& warp, Mask lanes) {
    const int first = std::countr_zero(lanes);
    for_each_lane(lanes, [&](int lane) {
      // CUTLASS has a whole warp ask for the same store.
      if (lane != first && box.is_same(warp, lane, first) &&
          warp.read(source.base)[lane] == warp.read(source.base)[first])
        return;
      const GlobalBox::Layout layout = box.resolve(warp, lane, true);
      const SharedPlace from = SharedPlace::at(warp, lane, source, layout.bytes, layout.alignment);
      WorkGroups& stores = warp.async_work().bulk_stores(lane);
      stores.add(start_reading(warp, lane, from, static_cast<int>(layout.bytes)));
      stores.add([=](Warp&, int) {
        layout.for_each_run(from, [&](std::byte* to, int64_t offset, int64_t count) {
          std::copy_n(from.pointer() + offset, count, to);
        });
      });
    });
  };
}

Execute prefetch(Decoder& decoder, size_t axes) {
  decoder.require({"L2"});
  GlobalBox box(decoder, axes);
  box.take_size(decoder);
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) { box.prefetch(warp, lane); });
  };
}

// The source is in use until the bytes have landed, which only the other block's barrier shows.
Execute copy_between_blocks(Decoder& decoder) {
  decoder.require({"shared::cluster"});
  decoder.require({"shared::cta"});
  decoder.require({"mbarrier::complete_tx::bytes"});
  const Address destination = decoder.address(Space::cluster);
  const Address source = decoder.address(Space::shared);
  const Slot size = decoder.source();
  const Address signal = decoder.address(Space::cluster);
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const auto bytes = static_cast<int>(warp.read(size)[lane]);
      if (bytes % 16 != 0)
        throw Stop(Fault::misaligned, "a bulk copy's size must be a multiple of 16", lane);
      const SharedPlace from = SharedPlace::at(warp, lane, source, bytes, 16);
      const SharedPlace to = SharedPlace::at(warp, lane, destination, bytes, 16);
      const SharedPlace barrier = SharedPlace::at(warp, lane, signal, 8, 8);
      if (to.block == from.block || barrier.block != to.block) {
        throw Stop(Fault::undefined_behaviour,
                   "a copy from shared memory must write to, and signal, one other block", lane);
      }
      RaceDetector& races = warp.block().races();
      races.check(warp.thread_number(lane), warp.pc(), Use::bulk_read, from.watched(), bytes);
      const auto when = races.now(warp.thread_number(lane), warp.pc(), Use::bulk_read);
      Mbarrier::at(barrier, warp, lane).add_transfer(warp, 0, [=, &races, first = from.watched()] {
        races.complete(when, first, bytes);
      });
      start_transfer(warp, lane, {from.pointer(), static_cast<size_t>(bytes)}, to, barrier);
      for (Block* block : {from.block, to.block}) block->work().shared_bytes += bytes;
    });
  };
}

}  // namespace

Execute bulk_copy(Decoder& decoder) {
  if (decoder.take("commit_group")) {
    return [](Warp& warp, Mask lanes) {
      for_each_lane(lanes, [&](int lane) { warp.async_work().bulk_stores(lane).commit(); });
    };
  }
  if (decoder.take("wait_group")) {
    decoder.take("read");
    return [pending = decoder.number()](Warp& warp, Mask lanes) {
      for_each_lane(
          lanes, [&](int lane) { warp.async_work().bulk_stores(lane).wait(pending, warp, lane); });
    };
  }
  const size_t axes =
      decoder.take("tensor") ? decoder.require({"1d", "2d", "3d", "4d", "5d"})[0] - '0' : 0;
  decoder.take("tile");
  if (axes == 0 && !decoder.take("global")) return copy_between_blocks(decoder);
  if (axes > 0) decoder.require({"global"});
  if (decoder.take("prefetch")) return prefetch(decoder, axes);
  const bool has_cache_hint = decoder.take("L2::cache_hint");
  const bool stores =
      decoder.require({"mbarrier::complete_tx::bytes", "bulk_group"}) == "bulk_group";
  Execute execute = stores ? store(decoder, axes) : load(decoder, axes);
  if (has_cache_hint) decoder.source();
  return execute;
}

}  // namespace ptxsim

// Clusters, cluster launch control, dependent launch, and the sharing of registers.
#include "execution/cluster.h"

#include "execution/transfers.h"
#include "instructions/families.h"
#include "instructions/memory_modifiers.h"
#include "instructions/whole_warp.h"

namespace ptxsim {
namespace {

Execute map_address(Decoder& decoder) {
  decoder.take_space();
  return elementwise<2>(decoder, decoder.take_integer_type(), [](uint64_t address, uint8_t rank) {
    return (address & ~(uint64_t{UINT8_MAX} << kRankShift)) | uint64_t{rank} << kRankShift;
  });
}

// An answer is opaque. Its low word has the first block's x, y and z in 31, 16 and 16 bits.
constexpr int kAnswerBytes = 16;
constexpr uint64_t kWasCancelled = uint64_t{1} << 63;

Execute try_cancel(Decoder& decoder) {
  decoder.require({"async"});
  decoder.require({"mbarrier::complete_tx::bytes"});
  decoder.require({"b128"});
  const bool tells_all = decoder.take("multicast::cluster::all");
  const Space space = decoder.take_space();
  const Address answer = decoder.address(space);
  const Address barrier = decoder.address(space);
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      Grid& grid = warp.block().grid();
      std::array<uint64_t, 2> words{};
      if (grid.next_cluster < grid.clusters()) {
        const Dim3 first = grid.block_index(grid.next_cluster++, 0);
        words[0] = kWasCancelled | first[0] | first[1] << 31 | first[2] << 47;
      }
      const uint64_t ranks =
          tells_all ? (1U << volume(grid.cluster_shape)) - 1 : 1U << warp.block().rank();
      for_each_lane(ranks, [&](int rank) {
        start_transfer(
            warp, lane, std::as_bytes(std::span(words)),
            SharedPlace::at(warp, lane, answer, kAnswerBytes, kAnswerBytes).in_block(rank),
            SharedPlace::at(warp, lane, barrier, 8, 8).in_block(rank));
      });
    });
  };
}

Execute launch_control(Decoder& decoder) {
  if (decoder.require({"try_cancel", "query_cancel"}) == "try_cancel") return try_cancel(decoder);
  decoder.require({"b128"});
  if (decoder.take("is_canceled")) {
    decoder.require({"pred"});
    return elementwise<1>(decoder, kU32, [](uint64_t answer) { return answer / kWasCancelled; });
  }
  for (const char* modifier : {"get_first_ctaid", "v4", "b32"}) decoder.require({modifier});
  const std::vector<Slot> targets = decoder.targets();
  const Slot source = decoder.source();
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const uint64_t answer = warp.read(source)[lane];
      const std::array<uint64_t, 3> index = {answer & INT32_MAX, answer >> 31 & UINT16_MAX,
                                             answer >> 47 & UINT16_MAX};
      for (size_t axis = 0; axis < index.size(); ++axis) {
        warp.write(targets[axis])[lane] = answer >= kWasCancelled ? index[axis] : kPoisonedValue;
      }
    });
  };
}

Execute dependent_launch(Decoder& decoder) {
  if (decoder.require({"wait", "launch_dependents"}) == "wait") {
    return [](Warp& warp, Mask) {
      Block& block = warp.block();
      block.cluster().waits_for_earlier_launch.push_back(
          block.races().now(warp.thread_number(0), warp.pc(), Use::read));
      block.grid().order->note_wait();
    };
  }
  return [](Warp& warp, Mask) {
    warp.block().grid().order->note_trigger(warp.follows_earlier_launch());
  };
}

// Registers limit nothing here.
Execute set_register_count(Decoder& decoder) {
  take_whole_warp(decoder);
  decoder.require({"inc", "dec"});
  decoder.require({"u32"});
  decoder.number();
  return [](Warp&, Mask lanes) { require_whole_warp(lanes); };
}

}  // namespace

// A relaxed arrival is taken as a release, since kernels pair it with a fence.
Execute cluster_barrier(Decoder& decoder) {
  take_ordering(decoder);
  decoder.take("aligned");
  decoder.waits_for_warp();
  if (decoder.require({"arrive", "wait"}) == "arrive") {
    return [](Warp& warp, Mask) { warp.block().cluster().arrive(warp); };
  }
  return [](Warp& warp, Mask) { warp.block().cluster().wait(warp); };
}

Family cluster_instructions() {
  return {{"mapa", map_address},
          {"clusterlaunchcontrol", launch_control},
          {"griddepcontrol", dependent_launch},
          {"setmaxnreg", set_register_count}};
}

}  // namespace ptxsim

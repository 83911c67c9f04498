// cp.async. A copy poisons its destination when it is issued, and lands only when it is waited for.
#include "checks/report.h"
#include "execution/mbarrier.h"
#include "instructions/families.h"
#include "instructions/memory_modifiers.h"

namespace ptxsim {
namespace {

Execute issue(Decoder& decoder) {
  decoder.require({"shared", "shared::cta"});
  decoder.require({"global"});
  take_cache_hints(decoder);
  const Address destination = decoder.address(Space::shared);
  const Address source = decoder.address(Space::global);
  const auto bytes = static_cast<int>(decoder.number());
  decoder.may_write_shared(Space::shared, bytes);
  std::optional<Predicate> ignores_source;
  if (decoder.next_is_predicate()) ignores_source = decoder.predicate();
  const Slot size = decoder.has_operand() ? decoder.source() : decoder.constant(bytes);
  return [=](Warp& warp, Mask lanes) {
    const Mask ignoring = ignores_source ? warp.test(*ignores_source) : 0;
    Lanes source_bytes{};
    for_each_lane(lanes & ~ignoring, [&](int lane) {
      source_bytes[lane] = kU32.extend(warp.read(size)[lane]);
      if (source_bytes[lane] > static_cast<uint64_t>(bytes)) {
        throw Stop(Fault::undefined_behaviour, "cp.async's source is larger than its copy", lane);
      }
    });
    const Pointers from = access(warp, lanes, source, bytes, Use::read, &source_bytes);
    const Pointers to = access(warp, lanes, destination, bytes, Use::async_write);
    for_each_lane(lanes, [&](int lane) {
      std::memset(to[lane], kPoison, bytes);
      warp.async_copies().issue(
          lane, {warp.pc(), to[lane], bytes, from[lane], static_cast<int>(source_bytes[lane])});
    });
  };
}

// `when` is the copy's own thread at a time by which the copy counts as done.
void land(Block& block, const AsyncCopies::Copy& copy, RaceDetector::Access when) {
  std::fill(std::copy_n(copy.source, copy.source_bytes, copy.destination),
            copy.destination + copy.bytes, std::byte{0});
  when.pc = copy.pc;
  block.races().complete(when, block.watched(copy.destination - block.shared_memory().data()),
                         copy.bytes);
  ++block.grid().progress;
}

RaceDetector::Access now(Warp& warp, int lane) {
  return warp.block().races().now(warp.thread_number(lane), warp.pc(), Use::write);
}

void wait(Warp& warp, int lane, int64_t newest) {
  warp.async_copies().wait(lane, newest, [&](const AsyncCopies::Copy& copy) {
    land(warp.block(), copy, now(warp, lane));
  });
}

// It adds an arrival to the phase, which comes when the thread's earlier copies have landed. One
// expected byte holds the phase open in the same way.
Execute arrive_after_copies(Decoder& decoder) {
  decoder.require({"arrive"});
  decoder.require({"shared", "shared::cta"});
  decoder.require({"b64"});
  return [address = decoder.address(Space::shared)](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      Mbarrier& barrier = Mbarrier::at(SharedPlace::at(warp, lane, address, 8, 8), warp, lane);
      barrier.expect_bytes(1);
      barrier.add_transfer(
          warp, 1,
          [&block = warp.block(), copies = warp.async_copies().take(lane), when = now(warp, lane)] {
            for (const AsyncCopies::Copy& copy : copies) land(block, copy, when);
          });
    });
  };
}

Execute copy(Decoder& decoder) {
  decoder.require({"async"});
  if (decoder.take("bulk")) return bulk_copy(decoder);
  if (decoder.take("mbarrier")) return arrive_after_copies(decoder);
  const std::string_view control = decoder.take_any({"commit_group", "wait_group", "wait_all"});
  if (control.empty()) return issue(decoder);
  const bool commits = control != "wait_group";
  const bool waits = control != "commit_group";
  const int64_t newest = commits ? 0 : decoder.number();
  return [=](Warp& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      if (commits) warp.async_copies().commit(lane);
      if (waits) wait(warp, lane, newest);
    });
  };
}

}  // namespace

Family async_copy_instructions() { return {{"cp", copy}}; }

}  // namespace ptxsim

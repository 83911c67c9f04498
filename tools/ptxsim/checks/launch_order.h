#pragma once

#include <bitset>
#include <cstdint>
#include <unordered_map>

namespace ptxsim {

// With programmatic dependent launch, a kernel may start while earlier ones still run. Launches are
// simulated one after another, so this finds the accesses that would then have been unordered.
class LaunchOrder {
 public:
  void begin_launch(bool may_start_early);
  // Throws a Stop if it conflicts with a launch that may be running, and its warp has not waited.
  void note(uint64_t address, int64_t bytes, bool writes, bool has_waited);
  // A warp lets the next launch start.
  void note_trigger(bool has_waited) { next_may_pass_ = next_may_pass_ || !has_waited; }
  void note_wait() { has_any_wait_ = true; }

 private:
  static constexpr uint64_t kPageBytes = 4096;
  static constexpr uint64_t kWordBytes = 4;

  struct Page {
    std::bitset<kPageBytes / kWordBytes> read;
    std::bitset<kPageBytes / kWordBytes> written;
  };
  using Footprint = std::unordered_map<uint64_t, Page>;

  Footprint own_;
  Footprint running_;  // Of the earlier launches that may not have ended.
  bool has_any_wait_ = false;
  bool next_may_pass_ = false;
};

}  // namespace ptxsim

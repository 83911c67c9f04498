#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace solkern::eval {

// When a kernel, a copy or a fill ran, in nanoseconds.
struct Activity {
  uint64_t start;
  uint64_t end;
};

// NVIDIA's profiling library, which is loaded at run time since few machines have it.
class Cupti {
 public:
  // Null if it is not there, or cannot record.
  static std::unique_ptr<Cupti> load();
  virtual ~Cupti() = default;

  // What has finished since the last call, in order of starting.
  virtual std::vector<Activity> take_activities() = 0;
};

}  // namespace solkern::eval

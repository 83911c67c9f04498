#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace solkern::eval {

// SplitMix64 (Steele, Lea and Flood, 2014). Unlike the standard library's distributions, a seed
// gives the same draws with every compiler.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // An independent stream that depends only on this one's state and on the key.
  Random split(uint64_t key) const;
  Random split(std::string_view key) const;

  uint64_t bits();
  int64_t below(int64_t bound) { return static_cast<int64_t>(bits() % bound); }
  double uniform(double low, double high);
  double normal();

  // `count` distinct numbers below `bound`, in random order.
  std::vector<int64_t> distinct(int64_t count, int64_t bound);
  // At most `most` distinct numbers below `bound`, in rising order. The last possible one is always
  // among them, since edges are where kernels go wrong.
  std::vector<int64_t> sample(int64_t most, int64_t bound);
  // One whose samples leave nothing out.
  static Random exhaustive();

 private:
  uint64_t state_;
  float spare_normal_ = 0;
  bool has_spare_ = false;
  bool is_exhaustive_ = false;
};

}  // namespace solkern::eval

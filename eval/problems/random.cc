#include "problems/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

namespace solkern::eval {

Random Random::exhaustive() {
  Random random(0);
  random.is_exhaustive_ = true;
  return random;
}

Random Random::split(uint64_t key) const {
  Random stream(Random(state_ ^ Random(key).bits()).bits());
  stream.is_exhaustive_ = is_exhaustive_;
  return stream;
}

Random Random::split(std::string_view key) const {
  Random stream = *this;
  for (const char letter : key) stream = stream.split(static_cast<unsigned char>(letter));
  return stream;
}

uint64_t Random::bits() {
  uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
  mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
  return mixed ^ (mixed >> 31);
}

double Random::uniform(double low, double high) {
  return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
}

// Box and Muller's transform, which makes two at a time.
double Random::normal() {
  has_spare_ = !has_spare_;
  if (!has_spare_) return spare_normal_;
  const float radius = std::sqrt(-2 * std::log(static_cast<float>(uniform(1, 0))));
  const auto angle = static_cast<float>(uniform(-std::numbers::pi, std::numbers::pi));
  spare_normal_ = radius * std::sin(angle);
  return radius * std::cos(angle);
}

// The start of a Fisher–Yates shuffle, storing only the entries that it has changed.
std::vector<int64_t> Random::distinct(int64_t count, int64_t bound) {
  std::unordered_map<int64_t, int64_t> changed;
  const auto entry = [&](int64_t i) -> int64_t& { return changed.try_emplace(i, i).first->second; };
  std::vector<int64_t> numbers(count);
  for (int64_t i = 0; i < count; ++i) {
    std::swap(entry(i), entry(i + below(bound - i)));
    numbers[i] = entry(i);
  }
  return numbers;
}

std::vector<int64_t> Random::sample(int64_t most, int64_t bound) {
  if (is_exhaustive_) most = bound;
  std::vector<int64_t> numbers = distinct(std::clamp<int64_t>(most, 1, bound) - 1, bound - 1);
  numbers.push_back(bound - 1);
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

}  // namespace solkern::eval

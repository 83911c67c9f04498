// Runs a prompt through the gated delta rule, decodes one more token from the state that it left,
// and compares that with one pass over all the tokens.
#include <solkern/solkern.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

namespace {

using solkern::DType;
using solkern::MutableTensor;
using solkern::Tensor;

constexpr int64_t kTokens = 101;
constexpr int64_t kHeads = 4;
constexpr int64_t kHeadSize = 64;
constexpr int64_t kValues = kTokens * kHeads * kHeadSize;

std::vector<float> uniform(std::mt19937& engine, int64_t count, float low, float high) {
  std::uniform_real_distribution<float> distribution(low, high);
  std::vector<float> values(count);
  std::generate(values.begin(), values.end(), [&] { return distribution(engine); });
  return values;
}

float largest_difference() {
  std::mt19937 engine(1);
  const std::vector<float> q = uniform(engine, kValues, -1, 1);
  const std::vector<float> k = uniform(engine, kValues, -1, 1);
  const std::vector<float> v = uniform(engine, kValues, -1, 1);
  const std::vector<float> g = uniform(engine, kTokens * kHeads, -0.1F, 0);
  const std::vector<float> beta = uniform(engine, kTokens * kHeads, 0, 1);
  const solkern::Extents rows = {1, kTokens, kHeads, kHeadSize};
  const solkern::Extents gates = {1, kTokens, kHeads};

  auto context = solkern::Context::cpu();
  const auto run = [&](int64_t begin, int64_t end, const MutableTensor& state,
                       std::vector<float>& output) {
    const auto tokens = [&](const std::vector<float>& values, const solkern::Extents& shape) {
      return Tensor(values.data(), DType::float32, shape).sliced(1, begin, end);
    };
    solkern::gated_delta_rule(
        context,
        {.q = tokens(q, rows),
         .k = tokens(k, rows),
         .v = tokens(v, rows),
         .g = tokens(g, gates),
         .beta = tokens(beta, gates),
         .l2_norm = true,
         .initial_state = state,
         .output = MutableTensor(output.data(), DType::float32, rows).sliced(1, begin, end),
         .final_state = state});
  };

  std::vector<float> in_one_pass(kValues);
  run(0, kTokens, {}, in_one_pass);

  std::vector<float> decoded(kValues);
  std::vector<float> state_values(kHeads * kHeadSize * kHeadSize);
  const MutableTensor state(state_values.data(), DType::float32, {1, kHeads, kHeadSize, kHeadSize});
  run(0, kTokens - 1, state, decoded);
  run(kTokens - 1, kTokens, state, decoded);

  float largest = 0;
  for (int64_t i = 0; i < kValues; ++i) {
    const float difference = std::abs(decoded[i] - in_one_pass[i]);
    if (!(difference <= largest)) largest = difference;
    if (std::isnan(largest)) break;
  }
  return largest;
}

}  // namespace

int main() {
  try {
    const float difference = largest_difference();
    std::printf("largest difference: %.1e\n", difference);
    return difference < 1e-5F ? 0 : 1;
  } catch (const solkern::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}

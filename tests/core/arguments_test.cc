#include "support/op_test.h"

namespace solkern::test {
namespace {

TEST(Tensor, MakesViews) {
  const std::vector<float> values = {0, 1, 2, 3, 4, 5};
  const Tensor tensor(values.data(), DType::float32, {2, 3});
  EXPECT_EQ(tensor.strides(), Extents({3, 1}));
  EXPECT_EQ(values_of(tensor.transposed(0, 1).sliced(0, 1, 3)), std::vector<double>({1, 4, 2, 5}));
  EXPECT_TRUE(static_cast<bool>(tensor.sliced(0, 2, 2)));
  EXPECT_FALSE(static_cast<bool>(Tensor()));
}

TEST(Tensor, RefusesWhatItCannotDescribe) {
  const auto make = [](const Extents& shape) { return Tensor(nullptr, DType::float32, shape); };
  EXPECT_TRUE(is_refused([&] { make({2, -1}); }, "negative size"));
  EXPECT_TRUE(is_refused([&] { make({INT64_MAX, 4}); }, "more than 2^48 elements"));
  EXPECT_TRUE(is_refused([&] { make({1, 1, 1, 1, 1, 1, 1}); }, "at most 6 axes"));
  EXPECT_TRUE(is_refused([&] { make({2, 3}).sliced(1, 2, 4); }, "has no slice 2:4"));
  EXPECT_TRUE(is_refused([&] { make({2, 3}).transposed(0, 2); }, "has no axis 2"));
  EXPECT_TRUE(is_refused([] { Tensor(nullptr, DType::int32, {2, 3}, {1}); }, "needs 2 strides"));
  EXPECT_TRUE(is_refused([] { Tensor(nullptr, DType::int32, {9}, {INT64_MIN}); }, "reach past"));
}

TEST(Context, RefusesWhatTheMachineLacks) {
  EXPECT_TRUE(is_refused([] { Context::cpu({.threads = -1}); }, "threads must be from 0"));
  EXPECT_TRUE(is_refused([] { Context::cpu({.instruction_set = "mmx"}); }, "got \"mmx\""));
}

TEST(Arguments, MustBeUsableMemory) {
  Context context = Context::cpu();
  std::vector<float> memory(64, 1);
  const Linear layer{Tensor(memory.data(), DType::float32, {4, 4})};
  const auto refuses = [&](const Tensor& x, const MutableTensor& y, const std::string& text) {
    return is_refused(
        [&] {
          gated_mlp(context, {.x = x, .gate = layer, .up = layer, .down = layer, .output = y});
        },
        text);
  };
  const MutableTensor good(&memory[32], DType::float32, {2, 4});
  const void* odd = reinterpret_cast<const char*>(memory.data()) + 2;
  EXPECT_TRUE(refuses({nullptr, DType::float32, {2, 4}}, good, "x must point to memory"));
  EXPECT_TRUE(refuses({odd, DType::float32, {2, 4}}, good, "aligned to its 4-byte elements"));
  EXPECT_TRUE(refuses({memory.data(), DType::int32, {2, 4}}, good, "or bfloat16, got int32"));
  EXPECT_TRUE(refuses({memory.data(), DType::float32, {}}, good, "must have shape [any], got []"));
  EXPECT_TRUE(refuses({memory.data(), DType::float32, {2, 4}, {DeviceKind::cuda, 1}}, good,
                      "x must be on cpu, got cuda:1"));
  for (const Extents& strides : {Extents{0, 1}, Extents{3, 1}, Extents{1, 1}}) {
    EXPECT_TRUE(refuses(good, {memory.data(), DType::float32, {2, 4}, strides},
                        "output must have strides that keep its elements apart"));
  }
}

TEST(Arguments, AWorkspaceThatMemoryCannotHoldIsASystemError) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer's allocator stops the program at such a size";
#endif
  Context context = Context::cpu();
  float value = 0;
  const auto zeros = [&](const Extents& shape) {
    return Linear{Tensor(&value, DType::float32, shape, {0, 0})};
  };
  constexpr int64_t kHidden = int64_t{1} << 46;
  try {
    gated_mlp(context, {.x = Tensor(&value, DType::float32, {1}),
                        .gate = zeros({kHidden, 1}),
                        .up = zeros({kHidden, 1}),
                        .down = zeros({1, kHidden}),
                        .output = MutableTensor(&value, DType::float32, {1})});
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::system) << error.what();
  }
}

}  // namespace
}  // namespace solkern::test

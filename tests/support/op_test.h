// The fixture of the op tests. Each test runs once for every instruction set that the machine has.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bench/problem.h"
#include "core/text.h"
#include "reference/reference.h"
#include "solkern/solkern.h"

namespace solkern::test {

using bench::constant;
using bench::normal;
using bench::RowFill;
using bench::uniform;
using bench::weight;

inline constexpr std::array kFloatTypes = {DType::bfloat16, DType::float16, DType::float32};
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// How new tensors lie in memory.
enum class Layout {
  contiguous,
  unaligned,   // Only to an element, with an odd gap after each row.
  spread,      // Every other element.
  transposed,  // The first axis is fastest.
  reversed,    // Negative strides.
  far,         // Offsets pass 2^31 elements.
};
inline constexpr std::array kOddLayouts = {Layout::unaligned, Layout::spread, Layout::transposed,
                                           Layout::reversed, Layout::far};

// Multiplies what `fill` draws.
RowFill scaled(double factor, const RowFill& fill = normal());

// Replaces each element, in order, with change(its value).
void transform(const Tensor& tensor, const std::function<double(double)>& change);
void fill(const Tensor& tensor, double value);
void copy(const Tensor& from, const Tensor& to);
std::vector<double> values_of(const Tensor& tensor);

// One entry of an axis, which is kept.
inline Tensor only(const Tensor& tensor, int axis, int64_t index) {
  return tensor.sliced(axis, index, index + 1);
}
// The first entry of an axis, repeated by a stride of 0.
Tensor repeated(const Tensor& tensor, int axis);

// The relative L2 error is within the bound, and nothing is NaN or infinite but −inf in both.
testing::AssertionResult is_close(const Tensor& actual, const reference::Array& expected,
                                  double bound);
testing::AssertionResult is_same(const Tensor& actual, const Tensor& expected);
bool has_nan(const Tensor& tensor);

// The call throws an invalid-argument error whose message is one line and contains `text`.
testing::AssertionResult is_refused(const std::function<void()>& call, const std::string& text);

class OpTest : public testing::TestWithParam<std::string> {
 protected:
  // The memory is just large enough, so that a sanitizer sees any access past it. What lies between
  // the elements is NaN.
  MutableTensor tensor(DType dtype, const Extents& shape, const RowFill& fill = normal());
  // All NaN.
  MutableTensor output(DType dtype, const Extents& shape) { return tensor(dtype, shape, nullptr); }
  MutableTensor output_like(const Tensor& other) { return output(other.dtype(), other.shape()); }
  MutableTensor indices(const std::vector<int64_t>& values, DType dtype = DType::int32);
  Linear linear(DType dtype, int64_t outputs, int64_t inputs, bool has_bias);
  // Makes the context anew.
  void use_threads(int threads);

  // Runs with a workspace of the exact size, unaligned and full of NaN.
  template <class Args>
  void run(void (*op)(Context&, const Args&, Workspace),
           size_t (*workspace_size)(const Context&, const Args&), const Args& args) {
    std::vector<std::byte> memory(workspace_size(context_, args) + 1, std::byte{0xFF});
    op(context_, args, {memory.data() + 1, memory.size() - 1});
  }

  Context context_ = Context::cpu({.threads = 3, .instruction_set = GetParam()});
  bench::Random random_{2026};
  Layout layout_ = Layout::contiguous;

 private:
  std::vector<std::shared_ptr<std::byte>> memory_;
};

#define SOLKERN_ON_EVERY_BACK_END(Suite)                                          \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::ValuesIn(cpu_instruction_sets()), \
                           [](const auto& test) { return test.param; })

}  // namespace solkern::test

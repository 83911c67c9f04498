// The fixture of the op tests. Each test runs once for every instruction set that the machine has,
// and on CUDA if the program finds a GPU or is linked against the simulator.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/text.h"
#include "problems/problem.h"
#include "reference/reference.h"
#include "solkern/solkern.h"
#include "support/mirror.h"
#include "support/number_formats.h"
#include "support/tensors_of.h"

namespace solkern::test {

using eval::constant;
using eval::normal;
using eval::RowFill;
using eval::uniform;
using eval::weight;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array kNotFinite = {kNaN, kInfinity, -kInfinity};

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
void multiply(const Tensor& tensor, double factor);
void copy(const Tensor& from, const Tensor& to);
std::vector<double> values_of(const Tensor& tensor);

// One entry of an axis, which is kept.
inline Tensor only(const Tensor& tensor, int axis, int64_t index) {
  return tensor.sliced(axis, index, index + 1);
}
// The first entry of an axis, repeated by a stride of 0.
Tensor repeated(const Tensor& tensor, int axis);

// Nothing is NaN or infinite, and the relative L2 error of every row is within the bound. A norm of
// a few elements can be near zero by chance, so short rows are judged together, 64 elements or more
// at a time.
testing::AssertionResult is_close(const Tensor& actual, const reference::Array& expected,
                                  double bound);
testing::AssertionResult is_close_as_a_whole(const Tensor& actual, const reference::Array& expected,
                                             double bound);
// For the outputs and states of recurrences. A head is the rows along `axis`, and every head's
// relative L2 error is within the bound. All elements of a row may share a factor that cancels by
// chance, such as q·k, while the rounding errors of its terms remain. So a row is judged against
// its own norm or the median norm of the 31 nearest rows of its head, whichever is larger.
testing::AssertionResult is_close_by_head(const Tensor& actual, int axis,
                                          const reference::Array& expected, double bound);
// Every log-sum-exp is −inf in both, or within 1e-5 of its size or 1e-4. Its absolute error is the
// relative error of the weights, which are float32 for every dtype.
testing::AssertionResult is_close_lse(const Tensor& actual, const reference::Array& expected);
testing::AssertionResult is_same(const Tensor& actual, const Tensor& expected);
bool has_nan(const Tensor& tensor);

// The call throws an invalid-argument error whose message is one line and contains `text`.
testing::AssertionResult is_refused(const std::function<void()>& call, const std::string& text);

// The CPU's instruction sets, and "cuda" if it can be used.
const std::vector<std::string>& back_ends();
bool has_cuda();
Context make_context(const std::string& back_end, int threads = 3);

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
  PackedWeight pack(Tensor weight, std::optional<Precision> precision);

  static bool is_on_cuda() { return GetParam() == "cuda"; }
  // Those that this back end has.
  static std::vector<DType> dtypes();
  static std::vector<NumberFormat> formats(std::vector<NumberFormat> wanted = {
                                               kHigh, kHighest, kFloat16, kBfloat16});
  // Of a seeded series of trials, the simulator runs only the first few.
  static int trials(int on_cpu, int on_cuda) { return is_on_cuda() ? on_cuda : on_cpu; }

  // Makes the context anew, to divide work among this many threads or multiprocessors.
  void use_threads(int threads);
  // Calls `test`, and on CUDA again with each kernel setting that it could have had.
  void with_every_setting(const std::function<void()>& test);

  // Runs with a workspace of the exact size, unaligned and full of NaN.
  template <class Args>
  void run(void (*op)(Context&, const Args&, Workspace),
           size_t (*workspace_size)(const Context&, const Args&), Args args) {
    run_on(
        tensors_of(args), [&] { return workspace_size(context_, args); },
        [&](Workspace workspace) { op(context_, args, workspace); });
  }
  void run_on(const TensorList& tensors, const std::function<size_t()>& workspace_size,
              const std::function<void(Workspace)>& op);

  Context context_ = make_context(GetParam());
  eval::Random random_{2026};
  Layout layout_ = Layout::contiguous;

 private:
  std::vector<Allocation> memory_;
};

#define SOLKERN_ON(Suite, names)                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(names), \
                           [](const auto& test) { return test.param; })
#define SOLKERN_ON_CUDA(Suite)                          \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite); \
  SOLKERN_ON(Suite, std::vector<std::string>(has_cuda() ? 1 : 0, "cuda"))
#define SOLKERN_ON_EVERY_CPU(Suite) SOLKERN_ON(Suite, cpu_instruction_sets())
#define SOLKERN_ON_EVERY_BACK_END(Suite) SOLKERN_ON(Suite, back_ends())

}  // namespace solkern::test

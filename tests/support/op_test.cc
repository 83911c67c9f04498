#include "support/op_test.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/views.h"

namespace solkern::test {
namespace {

Extents strides_for(const Extents& shape, Layout layout) {
  Extents strides = shape;
  const int rank = shape.rank();
  int64_t stride = layout == Layout::spread ? 2 : 1;
  for (int step = 0; step < rank; ++step) {
    const int axis = layout == Layout::transposed ? step : rank - 1 - step;
    strides[axis] = layout == Layout::reversed ? -stride : stride;
    stride *= std::max<int64_t>(shape[axis], 1);
    if (layout == Layout::unaligned && step == 0) stride = (stride + 1) | 1;
  }
  const auto* slowest = std::find_if(shape.begin(), shape.end(), [](int64_t n) { return n > 1; });
  if (layout == Layout::far && slowest != shape.end()) {
    strides[static_cast<int>(slowest - shape.begin())] += (int64_t{1} << 31) / (*slowest - 1);
  }
  return strides;
}

std::shared_ptr<std::byte> allocate(size_t bytes, Layout layout) {
  if (layout == Layout::far) {
    // Only the pages that are touched take memory.
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return {static_cast<std::byte*>(memory), [=](std::byte* start) { munmap(start, bytes); }};
  }
  std::shared_ptr<std::byte> memory(new std::byte[bytes], std::default_delete<std::byte[]>());
  std::memset(memory.get(), 0xFF, bytes);
  return memory;
}

void write_row(const Tensor& tensor, int64_t row, reference::ConstRow values) {
  const Matrix to = row_of(tensor, row);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    bench::write_element(to.address(0, i), to.dtype, values[i]);
  }
}

}  // namespace

RowFill scaled(double factor, const RowFill& fill) {
  return [=](bench::Random& random, reference::Row row) {
    fill(random, row);
    for (double& value : row) value *= factor;
  };
}

void transform(const Tensor& tensor, const std::function<double(double)>& change) {
  reference::Array values = reference::read_all(tensor);
  for (int64_t row = 0; row < values.rows(); ++row) {
    for (double& value : values[row]) value = change(value);
    write_row(tensor, row, values[row]);
  }
}

void fill(const Tensor& tensor, double value) {
  transform(tensor, [=](double) { return value; });
}

void copy(const Tensor& from, const Tensor& to) {
  const std::vector<double> values = values_of(from);
  size_t next = 0;
  transform(to, [&](double) { return values.at(next++); });
}

std::vector<double> values_of(const Tensor& tensor) { return reference::read_all(tensor).values(); }

Tensor repeated(const Tensor& tensor, int axis) {
  Extents strides = tensor.strides();
  strides[axis] = 0;
  return {tensor.data(), tensor.dtype(), tensor.shape(), strides};
}

testing::AssertionResult is_close(const Tensor& actual, const reference::Array& expected,
                                  double bound) {
  if (row_count(actual) != expected.rows()) return testing::AssertionFailure() << "rows differ";
  const bench::Comparison result = bench::compare(actual, bench::Expected::whole(expected),
                                                  {.atol = kInfinity, .rtol = 0, .l2 = bound});
  if (result.passed()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result.failure;
}

testing::AssertionResult is_same(const Tensor& actual, const Tensor& expected) {
  if (values_of(actual) == values_of(expected)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the values differ, or some are NaN";
}

bool has_nan(const Tensor& tensor) {
  const std::vector<double> values = values_of(tensor);
  return std::any_of(values.begin(), values.end(), [](double value) { return std::isnan(value); });
}

testing::AssertionResult is_refused(const std::function<void()>& call, const std::string& text) {
  try {
    call();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.kind() == ErrorKind::invalid_argument && message.find(text) != std::string::npos &&
        message.find('\n') == std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the error was: " << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

MutableTensor OpTest::tensor(DType dtype, const Extents& shape, const RowFill& fill) {
  const Extents strides = strides_for(shape, layout_);
  int64_t reach = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    reach += std::abs(strides[axis]) * std::max<int64_t>(shape[axis] - 1, 0);
  }
  const int64_t skipped = layout_ == Layout::unaligned ? 1 : 0;
  memory_.push_back(allocate((skipped + reach + 1) * size_of(dtype), layout_));
  const int64_t first = layout_ == Layout::reversed ? reach : skipped;
  const MutableTensor view(memory_.back().get() + first * size_of(dtype), dtype, shape, strides);
  std::vector<double> values(last_size(view), kNaN);
  for (int64_t row = 0; row < row_count(view) && !values.empty(); ++row) {
    if (fill) fill(random_, values);
    write_row(view, row, values);
  }
  return view;
}

MutableTensor OpTest::indices(const std::vector<int64_t>& values, DType dtype) {
  return tensor(dtype, {std::ssize(values)}, [&](bench::Random&, reference::Row row) {
    std::copy(values.begin(), values.end(), row.begin());
  });
}

Linear OpTest::linear(DType dtype, int64_t outputs, int64_t inputs, bool has_bias) {
  return {tensor(dtype, {outputs, inputs}, weight()),
          has_bias ? tensor(dtype, {outputs}, scaled(0.2)) : Tensor()};
}

void OpTest::use_threads(int threads) {
  context_ = Context::cpu({.threads = threads, .instruction_set = GetParam()});
}

}  // namespace solkern::test

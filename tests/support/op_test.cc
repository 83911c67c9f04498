#include "support/op_test.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "core/views.h"
#include "problems/gpu.h"

namespace solkern::test {
namespace {

// The first of more than one entry, or −1.
int slowest_axis(const Extents& shape) {
  const auto* slowest = std::find_if(shape.begin(), shape.end(), [](int64_t n) { return n > 1; });
  return slowest != shape.end() ? static_cast<int>(slowest - shape.begin()) : -1;
}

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
  if (const int axis = slowest_axis(shape); layout == Layout::far && axis >= 0) {
    strides[axis] = round_up(ceil_div(int64_t{1} << 31, shape[axis] - 1), kFarLane / 2);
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
    eval::write_element(to.address(0, i), to.dtype, values[i]);
  }
}

// Squared L2 norms.
struct SquaredError {
  double error = 0;
  double norm = 0;  // Of the right values.

  void operator+=(const SquaredError& more) {
    error += more.error;
    norm += more.norm;
  }
};

bool has_shape_of(const Tensor& actual, const reference::Array& expected) {
  return row_count(actual) == expected.rows() &&
         (expected.rows() == 0 || last_size(actual) == expected.columns());
}

std::vector<SquaredError> row_errors(const Tensor& actual, const reference::Array& expected) {
  std::vector<SquaredError> rows(expected.rows());
  for (int64_t row = 0; row < expected.rows(); ++row) {
    const reference::Array values = reference::read_rows(actual, {&row, 1});
    for (int64_t i = 0; i < expected.columns(); ++i) {
      const double right = expected[row][i];
      rows[row] += {(values[0][i] - right) * (values[0][i] - right), right * right};
    }
  }
  return rows;
}

double median_around(const std::vector<double>& values, int64_t middle) {
  constexpr int64_t kReach = 15;
  std::vector<double> near(values.begin() + std::max<int64_t>(middle - kReach, 0),
                           values.begin() + std::min(middle + kReach + 1, std::ssize(values)));
  std::nth_element(near.begin(), near.begin() + std::ssize(near) / 2, near.end());
  return near[near.size() / 2];
}

// `parts` are the rows or heads of a tensor, with `size` elements each.
testing::AssertionResult are_within(const std::vector<SquaredError>& parts, int64_t size,
                                    double bound, const char* name) {
  constexpr int64_t kLeastElements = 64;
  const int64_t count = std::ssize(parts);
  const int64_t groups =
      std::max<int64_t>(count / ceil_div(kLeastElements, std::max<int64_t>(size, 1)), 1);
  double worst = 0;
  int64_t worst_part = 0;
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = count * group / groups;
    SquaredError sum;
    for (int64_t i = first; i < count * (group + 1) / groups; ++i) {
      if (!std::isfinite(parts[i].error)) {
        return testing::AssertionFailure() << name << " " << i << " has NaN or infinity";
      }
      sum += parts[i];
    }
    if (sum.error == 0 || sum.error <= worst * worst * sum.norm) continue;
    worst = std::sqrt(sum.error / sum.norm);
    worst_part = first;
  }
  if (worst <= bound) return testing::AssertionSuccess();
  return testing::AssertionFailure() << format_text("the L2 error of {} {} is {:.2e}, above {:.1e}",
                                                    name, worst_part, worst, bound);
}

}  // namespace

RowFill scaled(double factor, const RowFill& fill) {
  return [=](eval::Random& random, reference::Row row) {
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

void multiply(const Tensor& tensor, double factor) {
  transform(tensor, [=](double value) { return factor * value; });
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
  if (!has_shape_of(actual, expected)) return testing::AssertionFailure() << "the shapes differ";
  return are_within(row_errors(actual, expected), expected.columns(), bound, "row");
}

testing::AssertionResult is_close_as_a_whole(const Tensor& actual, const reference::Array& expected,
                                             double bound) {
  if (!has_shape_of(actual, expected)) return testing::AssertionFailure() << "the shapes differ";
  SquaredError whole;
  for (const SquaredError& row : row_errors(actual, expected)) whole += row;
  return are_within({whole}, actual.elements(), bound, "tensor");
}

testing::AssertionResult is_close_by_head(const Tensor& actual, int axis,
                                          const reference::Array& expected, double bound) {
  if (!has_shape_of(actual, expected)) return testing::AssertionFailure() << "the shapes differ";
  if (actual.elements() == 0) return testing::AssertionSuccess();
  const int64_t length = actual.shape()[axis];
  int64_t step = 1;  // From one row of a head to the next.
  for (int inner = axis + 1; inner + 1 < actual.rank(); ++inner) step *= actual.shape()[inner];
  std::vector<SquaredError> rows = row_errors(actual, expected);
  std::vector<SquaredError> heads(rows.size() / length);
  for (int64_t head = 0; head < std::ssize(heads); ++head) {
    const auto row = [&](int64_t i) {
      return &rows[(head / step * length + i) * step + head % step];
    };
    std::vector<double> norms;
    for (int64_t i = 0; i < length; ++i) {
      heads[head] += *row(i);
      norms.push_back(row(i)->norm);
    }
    for (int64_t i = 0; i < length; ++i)
      row(i)->norm = std::max(row(i)->norm, median_around(norms, i));
  }
  const testing::AssertionResult by_row = are_within(rows, expected.columns(), bound, "row");
  return by_row ? are_within(heads, length * expected.columns(), bound, "head") : by_row;
}

testing::AssertionResult is_close_lse(const Tensor& actual, const reference::Array& expected) {
  if (!has_shape_of(actual, expected)) return testing::AssertionFailure() << "the shapes differ";
  const std::vector<double> values = values_of(actual);
  for (size_t i = 0; i < values.size(); ++i) {
    const double right = expected.values()[i];
    if (right == -kInfinity
            ? values[i] == right
            : std::abs(values[i] - right) <= std::max(1e-5 * std::abs(right), 1e-4)) {
      continue;
    }
    return testing::AssertionFailure() << format_text("LSE {} is {}, not {}", i, values[i], right);
  }
  return testing::AssertionSuccess();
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

const std::vector<std::string>& back_ends() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> found = cpu_instruction_sets();
    try {
      Context::cuda();
      found.emplace_back("cuda");
    } catch (const Error&) {  // The suite named Cuda then shows as skipped.
    }
    return found;
  }();
  return names;
}

bool has_cuda() { return back_ends().back() == "cuda"; }

Context make_context(const std::string& back_end, int threads) {
  return back_end == "cuda" ? Context::cuda()
                            : Context::cpu({.threads = threads, .instruction_set = back_end});
}

MutableTensor OpTest::tensor(DType dtype, const Extents& shape, const RowFill& fill) {
  const Extents strides = strides_for(shape, layout_);
  int64_t reach = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    reach += std::abs(strides[axis]) * std::max<int64_t>(shape[axis] - 1, 0);
  }
  const int64_t skipped = layout_ == Layout::unaligned ? 1 : 0;
  const int64_t bytes = (skipped + reach + 1) * size_of(dtype);
  Allocation& allocation = memory_.emplace_back(Allocation{allocate(bytes, layout_), bytes});
  if (const int axis = slowest_axis(shape); layout_ == Layout::far && axis >= 0) {
    allocation.pieces = shape[axis];
    allocation.pitch = strides[axis] * size_of(dtype);
    allocation.piece_bytes -= (allocation.pieces - 1) * allocation.pitch;
  }
  const int64_t first = layout_ == Layout::reversed ? reach : skipped;
  const MutableTensor view(allocation.memory.get() + first * size_of(dtype), dtype, shape, strides);
  std::vector<double> values(last_size(view), kNaN);
  for (int64_t row = 0; row < row_count(view) && !values.empty(); ++row) {
    if (fill) fill(random_, values);
    write_row(view, row, values);
  }
  return view;
}

MutableTensor OpTest::indices(const std::vector<int64_t>& values, DType dtype) {
  return tensor(dtype, {std::ssize(values)}, [&](eval::Random&, reference::Row row) {
    std::copy(values.begin(), values.end(), row.begin());
  });
}

Linear OpTest::linear(DType dtype, int64_t outputs, int64_t inputs, bool has_bias) {
  return {tensor(dtype, {outputs, inputs}, weight()),
          has_bias ? tensor(dtype, {outputs}, scaled(0.2)) : Tensor()};
}

PackedWeight OpTest::pack(Tensor weight, std::optional<Precision> precision) {
  if (!is_on_cuda()) return pack_weight(context_, weight, precision);
  const auto mirror = Mirror::make(context_, memory_);
  mirror->move(std::array{&weight});
  PackedWeight packed = pack_weight(context_, weight, precision);
  mirror->run([] {});  // Waits, before the copy is freed.
  return packed;
}

std::vector<DType> OpTest::dtypes() {
  if (is_on_cuda()) return {DType::bfloat16, DType::float16};
  return {DType::bfloat16, DType::float16, DType::float32};
}

std::vector<NumberFormat> OpTest::formats(std::vector<NumberFormat> wanted) {
  std::erase_if(wanted, [&](const NumberFormat& format) {
    return is_on_cuda() && format.dtype == DType::float32 && !format.precision;
  });
  return wanted;
}

void OpTest::use_threads(int threads) {
  context_ = make_context(GetParam(), threads);
  if (is_on_cuda()) eval::gpu_of(context_)->device.multiprocessors = threads;
}

void OpTest::with_every_setting(const std::function<void()>& test) {
  if (!is_on_cuda()) return test();
  cuda::Tuning& tuning = eval::gpu_of(context_)->tuning;
  tuning.forget();
  test();
  const cuda::Tuning as_it_was = tuning;
  for (const std::string& setting : as_it_was.alternatives()) {
    if ((as_it_was.describe() + ",").find(setting + ",") != std::string::npos) continue;
    SCOPED_TRACE(setting);
    tuning.force(setting);
    test();
    tuning = as_it_was;
  }
}

void OpTest::run_on(const TensorList& tensors, const std::function<size_t()>& workspace_size,
                    const std::function<void(Workspace)>& op) {
  if (is_on_cuda()) {
    const auto mirror = Mirror::make(context_, memory_);
    mirror->move(tensors);
    const Workspace workspace = mirror->workspace(workspace_size());
    return mirror->run([&] { op(workspace); });
  }
  std::vector<std::byte> memory(workspace_size() + 1, std::byte{0xFF});
  op({memory.data() + 1, memory.size() - 1});
}

}  // namespace solkern::test

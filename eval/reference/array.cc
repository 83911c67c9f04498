#include "reference/array.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace solkern::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double from_float16(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 0) magnitude = std::ldexp(fraction, -24);
  if (exponent == 31) magnitude = fraction == 0 ? kInfinity : std::nan("");
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

double from_float8(uint8_t bits) {
  const int exponent = (bits >> 3) & 15;
  const int fraction = bits & 7;
  double magnitude = std::ldexp(8 + fraction, exponent - 10);
  if (exponent == 0) magnitude = std::ldexp(fraction, -9);
  if (exponent == 15 && fraction == 7) magnitude = std::nan("");
  return (bits >> 7) != 0 ? -magnitude : magnitude;
}

double read_at(const Tensor& tensor, int64_t offset) {
  const void* data = tensor.data();
  switch (tensor.dtype()) {
    case DType::float32: return static_cast<const float*>(data)[offset];
    case DType::float16: return from_float16(static_cast<const uint16_t*>(data)[offset]);
    case DType::bfloat16:
      return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(data)[offset]} << 16);
    case DType::int32: return static_cast<const int32_t*>(data)[offset];
    case DType::int64: return static_cast<double>(static_cast<const int64_t*>(data)[offset]);
    case DType::float8_e4m3fn: return from_float8(static_cast<const uint8_t*>(data)[offset]);
    case DType::boolean: return static_cast<const uint8_t*>(data)[offset] != 0 ? 1 : 0;
  }
  return std::nan("");
}

int64_t offset_of(const Tensor& tensor, std::initializer_list<int64_t> index) {
  return std::inner_product(index.begin(), index.end(), tensor.strides().begin(), int64_t{0});
}

void read_last_axis(const Tensor& tensor, int64_t offset, Row to) {
  for (double& value : to) {
    value = read_at(tensor, offset);
    offset += tensor.strides()[tensor.rank() - 1];
  }
}

}  // namespace

void Array::append(const Array& more) {
  rows_ += more.rows_;
  columns_ = more.columns_;
  values_.insert(values_.end(), more.values_.begin(), more.values_.end());
}

double read_element(const Tensor& tensor, std::initializer_list<int64_t> index) {
  return read_at(tensor, offset_of(tensor, index));
}

int64_t read_index(const Tensor& tensor, int64_t position) {
  return static_cast<int64_t>(read_element(tensor, {position}));
}

std::vector<double> read_row(const Tensor& tensor, std::initializer_list<int64_t> index) {
  std::vector<double> row(tensor.shape()[tensor.rank() - 1]);
  read_last_axis(tensor, offset_of(tensor, index), row);
  return row;
}

Array read_rows(const Tensor& tensor, std::span<const int64_t> rows) {
  Array array(std::ssize(rows), tensor.shape()[tensor.rank() - 1]);
  for (int64_t i = 0; i < array.rows(); ++i) {
    int64_t offset = 0;
    int64_t rest = rows[i];
    for (int axis = tensor.rank() - 2; axis >= 0; --axis) {
      offset += rest % tensor.shape()[axis] * tensor.strides()[axis];
      rest /= tensor.shape()[axis];
    }
    read_last_axis(tensor, offset, array[i]);
  }
  return array;
}

Array read_all(const Tensor& tensor) {
  const int64_t rows = std::accumulate(tensor.shape().begin(), tensor.shape().end() - 1, int64_t{1},
                                       std::multiplies());
  return read_rows(tensor, consecutive(0, rows));
}

std::vector<int64_t> consecutive(int64_t first, int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

double dot(ConstRow a, ConstRow b) {
  // Independent sums, so that the compiler may use vectors.
  std::array<double, 16> sums{};
  size_t i = 0;
  for (; i + sums.size() <= a.size(); i += sums.size()) {
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < a.size(); ++i) sums[0] += a[i] * b[i];
  return std::reduce(sums.begin(), sums.end());
}

void add_scaled(Row to, double factor, ConstRow from) {
  for (size_t i = 0; i < to.size(); ++i) to[i] += factor * from[i];
}

double softmax(Row logits) {
  if (std::all_of(logits.begin(), logits.end(), [](double logit) { return logit == -kInfinity; })) {
    std::fill(logits.begin(), logits.end(), 0.0);
    return -kInfinity;
  }
  const double largest = *std::max_element(logits.begin(), logits.end());
  double sum = 0;
  for (double& logit : logits) sum += logit = std::exp(logit - largest);
  for (double& logit : logits) logit /= sum;
  return largest + std::log(sum);
}

}  // namespace solkern::reference

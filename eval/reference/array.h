// Float64 arrays, and reading tensors into them. The reference shares no code with the kernels.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "solkern/tensor.h"

namespace solkern::reference {

using Row = std::span<double>;
using ConstRow = std::span<const double>;

// Every array is a list of rows: a tensor's leading axes are numbered together, in order.
class Array {
 public:
  Array() = default;
  Array(int64_t rows, int64_t columns)
      : rows_(rows), columns_(columns), values_(static_cast<size_t>(rows * columns)) {}

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  Row operator[](int64_t row) { return Row(values_).subspan(row * columns_, columns_); }
  ConstRow operator[](int64_t row) const {
    return ConstRow(values_).subspan(row * columns_, columns_);
  }
  const std::vector<double>& values() const { return values_; }

  void append(const Array& more);

 private:
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::vector<double> values_;
};

double read_element(const Tensor& tensor, std::initializer_list<int64_t> index);
int64_t read_index(const Tensor& tensor, int64_t position);
// `index` names all axes but the last.
std::vector<double> read_row(const Tensor& tensor, std::initializer_list<int64_t> index);
Array read_rows(const Tensor& tensor, std::span<const int64_t> rows);
Array read_all(const Tensor& tensor);

// first, first + 1, …, `count` in all.
std::vector<int64_t> consecutive(int64_t first, int64_t count);

double dot(ConstRow a, ConstRow b);
// to += factor·from
void add_scaled(Row to, double factor, ConstRow from);
// Replaces logits with their softmax, and returns log Σ exp. If all are −inf: zeros, and −inf.
double softmax(Row logits);

}  // namespace solkern::reference

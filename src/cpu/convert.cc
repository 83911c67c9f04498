#include "cpu/convert.h"

#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

template <class T>
T* element(const Matrix& matrix, int64_t row, int64_t column = 0) {
  return reinterpret_cast<T*>(matrix.address(row, column));
}

// One vector of a row with any stride. Lanes past the row's end are zero.
template <class T>
HWY_NOINLINE Vector gather_strided(const Matrix& from, int64_t row, int64_t column,
                                   int64_t columns) {
  T lanes[kLanes] = {};
  for (int64_t lane = 0; lane < std::min(kLanes, columns - column); ++lane) {
    lanes[lane] = *element<T>(from, row, column + lane);
  }
  return load(lanes);
}

template <class T>
HWY_INLINE Vector gather(const Matrix& from, int64_t row, int64_t column, int64_t columns) {
  return from.has_contiguous_rows() ? load_first(element<T>(from, row, column), columns - column)
                                    : gather_strided<T>(from, row, column, columns);
}

template <class T>
HWY_NOINLINE void scatter_strided(Vector vector, const Matrix& to, int64_t row, int64_t column,
                                  int64_t columns) {
  T lanes[kLanes];
  store_first(vector, lanes, kLanes);
  for (int64_t lane = 0; lane < std::min(kLanes, columns - column); ++lane) {
    *element<T>(to, row, column + lane) = lanes[lane];
  }
}

template <class T>
HWY_INLINE void scatter(Vector vector, const Matrix& to, int64_t row, int64_t column,
                        int64_t columns) {
  if (to.has_contiguous_rows()) {
    store_first(vector, element<T>(to, row, column), columns - column);
  } else {
    scatter_strided<T>(vector, to, row, column, columns);
  }
}

// The columns that plain loads or stores can move, `step` at a time.
int64_t whole_columns(const Matrix& matrix, int64_t columns, int64_t step) {
  return matrix.has_contiguous_rows() ? columns - columns % step : 0;
}

template <class T>
HWY_INLINE void store_vector(Vector vector, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    store(vector, to);
  } else {
    const hn::Rebind<T, FloatTag> half;
    hn::StoreU(hn::DemoteTo(half, vector), half, to);
  }
}

template <class T>
HWY_INLINE void store_two_vectors(const float* from, T* to) {
  const Vector a = load(from);
  const Vector b = load(from + kLanes);
  if constexpr (std::is_same_v<T, hwy::bfloat16_t>) {
    hn::StoreU(hn::OrderedDemote2To(kBfloat16, a, b), kBfloat16, to);
  } else {
    store_vector(a, to);
    store_vector(b, to + kLanes);
  }
}

// Where a matrix's columns are contiguous, whole squares are moved by vectors and transposed.
int64_t rows_in_squares(const Matrix& matrix, int64_t rows) {
  const bool has_columns =
      !matrix.has_contiguous_rows() && matrix.transposed().has_contiguous_rows();
  return has_columns ? rows - rows % kLanes : 0;
}

HWY_NOINLINE void load_transposed(const Matrix& from, int64_t rows, int64_t columns, float* to,
                                  int64_t stride) {
  HWY_ALIGN float square[kLanes * kLanes];
  with_element_type(from.dtype, [&]<class T>() {
    for (int64_t column = 0; column < columns; column += kLanes) {
      for (int64_t row = 0; row < rows; row += kLanes) {
        for (int64_t i = 0; i < kLanes; ++i) {
          store(column + i < columns ? load(element<T>(from, row, column + i)) : zeros(),
                square + i * kLanes);
        }
        transpose(square, kLanes, kLanes, kLanes, to + row * stride + column, stride);
      }
    }
  });
}

HWY_NOINLINE void store_transposed(const float* from, int64_t stride, int64_t rows, int64_t columns,
                                   const Matrix& to) {
  HWY_ALIGN float square[kLanes * kLanes];
  with_element_type(to.dtype, [&]<class T>() {
    for (int64_t column = 0; column < columns; column += kLanes) {
      for (int64_t row = 0; row < rows; row += kLanes) {
        transpose(from + row * stride + column, stride, kLanes, kLanes, square, kLanes);
        for (int64_t i = 0; i < std::min(kLanes, columns - column); ++i)
          store_vector(load(square + i * kLanes), element<T>(to, row, column + i));
      }
    }
  });
}

}  // namespace

void load_rows(const Matrix& from, int64_t rows, int64_t columns, float* to, int64_t stride) {
  const int64_t transposed = rows_in_squares(from, rows);
  if (transposed > 0) load_transposed(from, transposed, columns, to, stride);
  const int64_t whole = whole_columns(from, columns, kLanes);
  with_element_type(from.dtype, [&]<class T>() {
    for (int64_t row = transposed; row < rows; ++row) {
      const T* source = element<T>(from, row);
      float* target = to + row * stride;
      int64_t column = 0;
      for (; column < whole; column += kLanes) store(load(source + column), target + column);
      for (; column < columns; column += kLanes) {
        store(gather<T>(from, row, column, columns), target + column);
      }
    }
  });
}

void store_rows(const float* from, int64_t stride, int64_t rows, int64_t columns,
                const Matrix& to) {
  const int64_t transposed = rows_in_squares(to, rows);
  if (transposed > 0) store_transposed(from, stride, transposed, columns, to);
  const int64_t whole = whole_columns(to, columns, 2 * kLanes);
  with_element_type(to.dtype, [&]<class T>() {
    for (int64_t row = transposed; row < rows; ++row) {
      const float* source = from + row * stride;
      T* target = element<T>(to, row);
      int64_t column = 0;
      for (; column < whole; column += 2 * kLanes) {
        store_two_vectors(source + column, target + column);
      }
      for (; column < columns; column += kLanes) {
        scatter<T>(load(source + column), to, row, column, columns);
      }
    }
  });
}

template <class Format>
void pack_left(const Matrix& from, int64_t rows, int64_t depth, Word* to, int64_t stride) {
  if constexpr (Format::kDepth == 1) {
    load_rows(from, rows, depth, to, stride);
  } else {
    const int64_t whole = whole_columns(from, depth, 2 * kLanes);
    with_element_type(from.dtype, [&]<class T>() {
      for (int64_t row = 0; row < rows; ++row) {
        const T* source = element<T>(from, row);
        Word* target = to + row * stride;
        int64_t column = 0;
        for (; column < whole; column += 2 * kLanes) {
          if constexpr (std::is_same_v<T, hwy::bfloat16_t>) {
            store(hn::BitCast(kFloat, hn::LoadU(kBfloat16, source + column)), target + column / 2);
          } else {
            store_left<Format>(load(source + column), load(source + column + kLanes), target,
                               column);
          }
        }
        for (; column < depth; column += 2 * kLanes) {
          store_left<Format>(gather<T>(from, row, column, depth),
                             gather<T>(from, row, column + kLanes, depth), target, column);
        }
      }
    });
  }
}

template <class Format>
void pack_right(const Matrix& from, int64_t depth, int64_t columns, Word* to, int64_t stride) {
  if constexpr (Format::kDepth == 1) {
    load_rows(from, depth, columns, to, stride);
  } else {
    const int64_t whole =
        from.dtype == DType::bfloat16 ? whole_columns(from, columns, 2 * kLanes) : 0;
    with_element_type(from.dtype, [&]<class T>() {
      for (int64_t row = 0; row < depth; row += 2) {
        const bool paired = row + 1 < depth;
        Word* target = to + row / 2 * stride;
        int64_t column = 0;
        for (; paired && column < whole; column += 2 * kLanes) {
          const std::byte* first = from.address(row) + 2 * column;
          const Vector low = interleave_rows(first, first + from.row_bytes, 0);
          const Vector high = interleave_rows(first, first + from.row_bytes, kLanes);
          store(low, target + column);
          store(high, target + column + kLanes);
        }
        for (; column < columns; column += kLanes) {
          const Vector next = paired ? gather<T>(from, row + 1, column, columns) : zeros();
          store(Format::pack_right_words(gather<T>(from, row, column, columns), next),
                target + column);
        }
      }
    });
  }
}

template void pack_left<Float32>(const Matrix&, int64_t, int64_t, Word*, int64_t);
template void pack_right<Float32>(const Matrix&, int64_t, int64_t, Word*, int64_t);
#if SOLKERN_BFLOAT16_DOT
template void pack_left<Bfloat16>(const Matrix&, int64_t, int64_t, Word*, int64_t);
template void pack_right<Bfloat16>(const Matrix&, int64_t, int64_t, Word*, int64_t);
#endif

template <class T>
void transpose(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to,
               int64_t to_stride) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kSide = hn::MaxLanes(kTag);
  for (int64_t row = 0; row < rows; row += kSide) {
    for (int64_t column = 0; column < columns; column += kSide) {
      hn::Vec<decltype(kTag)> square[kSide];
      SOLKERN_UNROLL
      for (int i = 0; i < kSide; ++i) {
        square[i] = hn::LoadU(kTag, from + (row + i) * from_stride + column);
      }
      // Each perfect shuffle rotates the bits of (row, column) by one place.
      SOLKERN_UNROLL
      for (int rotated = 1; rotated < kSide; rotated *= 2) {
        hn::Vec<decltype(kTag)> shuffled[kSide];
        SOLKERN_UNROLL
        for (int64_t i = 0; i < kSide / 2; ++i) {
          shuffled[2 * i] = hn::InterleaveWholeLower(kTag, square[i], square[i + kSide / 2]);
          shuffled[2 * i + 1] = hn::InterleaveWholeUpper(kTag, square[i], square[i + kSide / 2]);
        }
        SOLKERN_UNROLL
        for (int i = 0; i < kSide; ++i) square[i] = shuffled[i];
      }
      SOLKERN_UNROLL
      for (int i = 0; i < kSide; ++i)
        hn::StoreU(square[i], kTag, to + (column + i) * to_stride + row);
    }
  }
}

template void transpose(const float*, int64_t, int64_t, int64_t, float*, int64_t);
template void transpose(const double*, int64_t, int64_t, int64_t, double*, int64_t);

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// A linear layer for up to a few dozen rows: dot products with the weights in place, in float32 or
// in bfloat16.
//
// Each register sums one (row, output) pair along its lanes. A few rows' span of inputs stays in L1
// while a chunk of outputs passes, whose weights stay in L2 for the other rows. Meanwhile the next
// chunk comes from memory, a share of it during each set of rows.
#pragma once

#include "cpu/activations.h"
#include "cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {

// With the operands, 12 sums fill 16 registers, and 24 nearly fill 32.
inline constexpr int kStreamedRows = kRegisters == 16 ? 4 : 6;
inline constexpr int kStreamedOutputs = kRegisters == 16 ? 3 : 4;

#if HWY_TARGET == HWY_AVX2
// No register is spare. Left to itself, g++ loads an operand again for each of its products.
HWY_INLINE void multiply_add_in_registers(Vector a, Vector b, Vector& sum) {
  auto raw = sum.raw;
  asm("vfmadd231ps %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
  sum.raw = raw;
}

// One shuffle, in place of a shuffle and a shift, with its pattern in memory.
HWY_INLINE Vector load_weights(const hwy::bfloat16_t* from) {
  alignas(32) static constexpr int8_t kToUpperHalves[32] = {
      -1, -1, 0, 1, -1, -1, 2,  3,  -1, -1, 4,  5,  -1, -1, 6,  7,
      -1, -1, 8, 9, -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15};
  Vector widened;
  asm("vbroadcasti128 %1, %0\n\tvpshufb %2, %0, %0"
      : "=&x"(widened.raw)
      : "m"(*reinterpret_cast<const __m128i_u*>(from)), "m"(kToUpperHalves));
  return widened;
}
#else
HWY_INLINE void multiply_add_in_registers(Vector a, Vector b, Vector& sum) {
  Float32::multiply_add(a, b, sum);
}
#endif

template <class T>
HWY_INLINE Vector load_weights(const T* from) {
  return load(from);
}

// The sums of the lanes of four vectors.
HWY_INLINE auto sums_of_lanes(Vector a, Vector b, Vector c, Vector d) {
  const auto folded = [](auto tag, auto first, auto second) SOLKERN_INLINE_LAMBDA {
    const auto x = hn::BitCast(tag, first);
    const auto y = hn::BitCast(tag, second);
    return hn::BitCast(kFloat, hn::InterleaveLower(tag, x, y)) +
           hn::BitCast(kFloat, hn::InterleaveUpper(tag, x, y));
  };
  HWY_ALIGN float parts[kLanes];
  store(folded(hn::ScalableTag<double>(), folded(kFloat, a, b), folded(kFloat, c, d)), parts);
  constexpr hn::FixedTag<float, 4> kFour;
  auto sums = hn::Load(kFour, parts);
  SOLKERN_UNROLL
  for (int64_t i = 4; i < kLanes; i += 4) sums = sums + hn::Load(kFour, parts + i);
  return sums;
}

struct StreamedProduct {
  const Activations& input;
  Matrix weight;  // It has contiguous rows.
  int64_t outputs;
  Matrix upcoming;  // What the thread will read next. It is only prefetched, so it may not exist.
  const float* bias;
  float* sums;
  int64_t stride;

  void run(Arithmetic arithmetic) const {
    if (arithmetic == Arithmetic::bfloat16) return run_on<Bfloat16, hwy::bfloat16_t>();
    with_element_type(weight.dtype, [&]<class T>() { run_on<Float32, T>(); });
  }

 private:
  // For each cache line of a row that a part reads, it prefetches kStreamedOutputs addresses that
  // are `between` bytes apart, and moves them on by `step`.
  struct Prefetch {
    const std::byte* first;
    int64_t between;
    int64_t step;
  };

  // Some rows by kStreamedOutputs outputs, over the inputs from `begin` to `end`.
  struct Part {
    int64_t row;
    int64_t output;
    int64_t begin;
    int64_t end;
    Prefetch ahead;
  };

  template <class Format, class T>
  void run_on() const {
    constexpr int64_t kSize = sizeof(T);
    const int64_t sets = ceil_div(input.rows(), kStreamedRows);
    // With one set of rows nothing is reused. A span is still limited, so that a large term cannot
    // absorb very many small ones.
    const int64_t chunk = kStreamedOutputs * int64_t{sets == 1 ? 1 : 4 * Format::kDepth};
    const int64_t longest = Format::kDepth * (sets == 1 ? 512 * kLanes : 4096 / kStreamedRows);
    const int64_t span = round_up(even_share(input.width(), longest), kCacheLine / 2);
    const int64_t share = ceil_div(kCacheLine, sets);
    // Short rows share their pages of memory, and come half as fast again if they are asked for in
    // memory's own order. Long ones come fastest side by side on Zen 3, but not on Zen 5.
    const bool is_one_run =
        weight.row_bytes == input.width() * kSize && (weight.row_bytes <= 2048 || kLanes == 16);
    for (int64_t first = 0; first < outputs; first += chunk) {
      const Matrix next = first + chunk < outputs ? weight.from(first + chunk) : upcoming;
      for (int64_t begin = 0; begin < input.width(); begin += span) {
        const int64_t end = std::min(begin + span, input.width());
        const int64_t bytes_in_set = (end - begin) * kSize * share / kCacheLine;
        for (int64_t set = 0, row = 0; set < sets; ++set) {
          const int64_t rows = sets == 1 ? input.rows() : ceil_div(input.rows() - row, sets - set);
          for (int64_t i = 0; i < std::min(chunk, outputs - first); i += kStreamedOutputs) {
            const Prefetch ahead =
                is_one_run
                    ? Prefetch{next.data + begin * kSize * chunk + (set * chunk + i) * bytes_in_set,
                               share, share * kStreamedOutputs}
                    : Prefetch{next.address(i, begin) + set * bytes_in_set, weight.row_bytes,
                               share};
            add_rows<kStreamedRows, Format, T>(rows, {row, first + i, begin, end, ahead});
          }
          row += rows;
        }
      }
    }
  }

  template <int kMostRows, class Format, class T>
  HWY_INLINE void add_rows(int64_t rows, const Part& part) const {
    if constexpr (kMostRows > 1) {
      if (rows < kMostRows) return add_rows<kMostRows - 1, Format, T>(rows, part);
    }
    add<kMostRows, Format, T>(part);
  }

  template <int kRows, class Format, class T>
  HWY_NOINLINE void add(const Part& part) const {
    constexpr int64_t kInLine = std::max<int64_t>(kCacheLine / sizeof(T), kLanes);
    constexpr bool kInPairs = Format::kDepth == 2;
    constexpr int64_t kInVector = Format::kDepth * kLanes;
    const Word* rows = kInPairs ? input.words(part.row, 0) : input.row(part.row);
    const int64_t row_stride = kInPairs ? kBlockWords : input.stride();
    const T* weights[kStreamedOutputs];
    SOLKERN_UNROLL
    for (int i = 0; i < kStreamedOutputs; ++i)
      weights[i] =
          reinterpret_cast<const T*>(weight.address(std::min(part.output + i, outputs - 1)));

    Tile<kRows, kStreamedOutputs> tile;
    const auto step = [&](int64_t at, auto load_weight) SOLKERN_INLINE_LAMBDA {
      Vector loaded[kStreamedOutputs];
      SOLKERN_UNROLL
      for (int i = 0; i < kStreamedOutputs; ++i) loaded[i] = load_weight(weights[i] + at);
      const int64_t word = kInPairs ? Activations::word_in_row(at / 2) : at;
      SOLKERN_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Vector values = load(rows + row * row_stride + word);
        SOLKERN_UNROLL
        for (int i = 0; i < kStreamedOutputs; ++i) {
          Vector& sum = tile.at(row, i * kLanes);
          kInPairs ? Format::multiply_add(values, loaded[i], sum)
                   : multiply_add_in_registers(values, loaded[i], sum);
        }
      }
    };
    const auto whole = [](const T* from) SOLKERN_INLINE_LAMBDA {
      if constexpr (kInPairs) return hn::BitCast(kFloat, hn::LoadU(kBfloat16, from));
      return load_weights(from);
    };
    const auto some = [](const T* from, int64_t count) SOLKERN_INLINE_LAMBDA {
      if constexpr (kInPairs) return hn::BitCast(kFloat, hn::LoadN(kBfloat16, from, count));
      return load_first(from, count);
    };
    const int64_t end = part.end;
    Prefetch ahead = part.ahead;
    int64_t at = part.begin;
    for (; at + kInLine <= end; at += kInLine, ahead.first += ahead.step) {
      SOLKERN_UNROLL
      for (int i = 0; i < kStreamedOutputs; ++i)
        prefetch<kRows == 1 ? Cache::l1 : Cache::l2>(ahead.first + i * ahead.between);
      SOLKERN_UNROLL
      for (int64_t i = 0; i < kInLine; i += kInVector) step(at + i, whole);
    }
    for (; at < end; at += kInVector)
      step(at, [&](const T* from) SOLKERN_INLINE_LAMBDA { return some(from, end - at); });
    add_to_sums(tile, part);
  }

  template <int kRows>
  HWY_INLINE void add_to_sums(Tile<kRows, kStreamedOutputs>& tile, const Part& part) const {
    SOLKERN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      float* to = sums + (part.row + row) * stride + part.output;
      const float* before = part.begin == 0 ? bias + part.output : to;
      const auto lanes = [&](int64_t i) SOLKERN_INLINE_LAMBDA { return tile.at(row, i * kLanes); };
      if constexpr (kStreamedOutputs == 4) {  // A row has room for a whole vector.
        const auto added = sums_of_lanes(lanes(0), lanes(1), lanes(2), lanes(3));
        constexpr hn::DFromV<decltype(added)> kFour;
        hn::StoreU(added + hn::LoadU(kFour, before), kFour, to);
      } else {
        SOLKERN_UNROLL
        for (int i = 0; i < kStreamedOutputs; ++i)
          if (part.output + i < outputs) to[i] = sum_of_lanes(lanes(i)) + before[i];
      }
    }
  }
};

}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

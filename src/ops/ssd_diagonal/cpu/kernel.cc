// SSD's diagonal block on the CPU:  Y = (C·Bᵀ ∘ D)·X,  D[i][j] = exp(a[j+1] + … + a[i]) for j ≤ i.
//
// A task is one head of one chunk, which goes by tiles of rows. Each tile converts its own rows of
// X and stores its own of Y, while later rows come from memory. Products leave out the early tokens
// whose decay has come to exactly 0. A thread keeps C·Bᵀ while its tasks stay in one group, and
// forms each part of it when a head first needs that part.
#include "cpu/causal.h"
#include "cpu/convert.h"
#include "cpu/parallel.h"
#include "cpu/tile.h"
#include "ops/ssd_diagonal/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

// The columns that are read and written together. Rows lie far apart, so a few cache lines of each
// would be fetched again and again.
constexpr int64_t kStripColumns = 128;
// One more cache line keeps a column's rows out of each other's cache sets.
constexpr int64_t kXStride = kStripColumns + 16;
// How many rows ahead of its products a head is fetched.
constexpr int64_t kLead = 12;

template <class Format>
struct Scratch {
  Scratch(Arena& arena, const SsdDiagonalParams& p)
      : tokens(padded(p.length)),
        state_words(words_for<Format>(padded(p.state_size))),
        cached_group(arena.take<int64_t>(1)),
        rows(arena.take<Word>(tokens, state_words)),
        b_transposed(arena.take<Word>(state_words, stride())),
        gram(arena.take<float>(tokens, stride())),
        gram_starts(arena.take<int64_t>(tokens)),
        a(arena.take<float>(tokens)),
        steps(arena.take<float>(tokens)),
        decays(arena.take<float>(tokens)),
        scores(arena.take<Word>(kTileRows, stride())),
        x(arena.take<Word>(words_for<Format>(tokens), kXStride)),
        y(arena.take<float>(kTileRows, kStripColumns)) {}

  int64_t stride() const { return tokens + 16; }

  int64_t tokens;
  int64_t state_words;
  int64_t* cached_group;  // The group whose C·Bᵀ is in `gram`.
  Word* rows;             // B, then C
  Word* b_transposed;
  float* gram;
  int64_t* gram_starts;  // For each tile's first row: the columns from here on have been formed.
  float* a;
  float* steps;
  float* decays;  // The last row of D so far, or its logs.
  Word* scores;   // Of one tile.
  Word* x;
  float* y;
};

template <class Format>
class SsdDiagonal {
 public:
  SsdDiagonal(Arena& arena, int threads, const SsdDiagonalParams& params)
      : p_(params),
        threads_(threads_for_work(
            threads, product_of(params.args.x.elements() + params.args.b.elements(), params.length),
            product_of(2, params.args.x.elements()))),
        tasks_(params.batch * params.chunks * params.heads),
        heads_in_group_(params.heads / params.groups),
        scratch_(arena, threads_, params) {}

  void run() const {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only a kernel with a workspace is run.
    for (int thread = 0; thread < threads_; ++thread) *scratch_[thread].cached_group = -1;
    parallel_for(threads_, tasks_, [&](int thread, int64_t task) {
      const Scratch<Format> s = scratch_[thread];
      const Head head = head_of(task);
      if (*s.cached_group != task / heads_in_group_) {
        *s.cached_group = task / heads_in_group_;
        load_group(head, s);
      }
      const Head next = head_of(std::min(task + 1, tasks_ - 1));
      for (int64_t column = 0; column < p_.head_size; column += kStripColumns)
        run_strip(head, next, column, s);
    });
  }

 private:
  struct Head {
    Matrix x, a, b, c, y;
  };

  Head head_of(int64_t task) const {
    const int64_t head = task % p_.heads;
    const int64_t chunk = task / p_.heads % p_.chunks;
    const int64_t item = task / p_.heads / p_.chunks;
    const int64_t group = head / heads_in_group_;
    return {.x = matrix_of(p_.args.x, {item, chunk, kRow, head, kColumn}),
            .a = matrix_of(p_.args.a, {item, head, chunk, kColumn}),
            .b = matrix_of(p_.args.b, {item, chunk, kRow, group, kColumn}),
            .c = matrix_of(p_.args.c, {item, chunk, kRow, group, kColumn}),
            .y = matrix_of(p_.args.output, {item, chunk, kRow, head, kColumn})};
  }

  HWY_NOINLINE void load_group(const Head& head, const Scratch<Format>& s) const {
    pack_left<Format>(head.b, p_.length, p_.state_size, s.rows, s.state_words);
    transpose(s.rows, s.state_words, p_.length, words_for<Format>(p_.state_size), s.b_transposed,
              s.stride());
    pack_left<Format>(head.c, p_.length, p_.state_size, s.rows, s.state_words);
    std::fill_n(s.gram_starts, p_.length, s.tokens);
  }

  HWY_NOINLINE void run_strip(const Head& head, const Head& next, int64_t column,
                              const Scratch<Format>& s) const {
    const int64_t columns = std::min(kStripColumns, p_.head_size - column);
    prefetch_rows(next.a, 1, p_.length);
    load_row(head.a, p_.length, s.a);
    DecayRows decay(s.a, p_.length, s.steps, s.decays);
    for_each_row_tile(p_.length, [&]<int kRows>(int64_t i) SOLKERN_INLINE_LAMBDA {
      const int64_t rows = std::min<int64_t>(kRows, p_.length - i);
      const int64_t first_token = decay.forgotten_tokens();
      decay_scores<kRows>(decay, i, first_token / kStrip * kStrip, s);
      pack_right<Format>(head.x.from(i, column), rows, columns, s.x + i / Format::kDepth * kXStride,
                         kXStride);
      const int64_t first = first_token / Format::kDepth;
      for (int64_t panel = 0, fetched = 0; panel < columns; panel += kPanel) {
        for (; fetched < rows && fetched * columns < rows * (panel + kPanel); ++fetched)
          prefetch_row(head, next, i + fetched, column);
        Tile<kRows> y;
        y.template multiply_add<Format>(LeftRows{s.scores + first, s.stride()},
                                        RightRows{s.x + first * kXStride + panel, kXStride},
                                        words_for<Format>(i) - first);
        add_diagonal_block<Format>(y, {s.scores, s.stride()}, {s.x + panel, kXStride}, i);
        y.store_to(s.y + panel, kStripColumns);
      }
      store_rows(s.y, kStripColumns, rows, columns, head.y.from(i, column));
    });
  }

  // The scores of the tile at row i, from column `first` on.
  template <int kRows>
  HWY_NOINLINE void decay_scores(DecayRows& decay, int64_t i, int64_t first,
                                 const Scratch<Format>& s) const {
    const int64_t stride = s.stride();
    for (int64_t j = first; j < std::min(s.gram_starts[i], i + kRows); j += kStrip) {
      Tile<kRows, 2> gram;
      gram.template multiply_add<Format>(LeftRows{s.rows + i * s.state_words, s.state_words},
                                         RightRows{s.b_transposed + j, stride},
                                         words_for<Format>(p_.state_size));
      gram.store_to(s.gram + i * stride + j, stride);
    }
    s.gram_starts[i] = std::min(s.gram_starts[i], first);
    decay.advance<kRows>(i, first,
                         [stride, gram = s.gram + i * stride, scores = s.scores](
                             int row, int64_t j, Vector low, Vector high) SOLKERN_INLINE_LAMBDA {
                           const float* products = gram + row * stride + j;
                           store_left<Format>(load(products) * low, load(products + kLanes) * high,
                                              scores + row * stride, j);
                         });
  }

  // Whole rows come faster than a cache line of each of several.
  HWY_INLINE void prefetch_row(const Head& head, const Head& next, int64_t row,
                               int64_t column) const {
    if (next.b.data != head.b.data && column == 0) {
      prefetch_rows<kLaterRows>(next.b.from(row), 1, p_.state_size);
      prefetch_rows<kLaterRows>(next.c.from(row), 1, p_.state_size);
    }
    const Head* ahead = &head;
    row += kLead;
    if (row >= p_.length) {
      row -= p_.length;
      column = column + kStripColumns < p_.head_size ? column + kStripColumns : 0;
      if (column == 0) ahead = &next;
    }
    const int64_t columns = std::min(kStripColumns, p_.head_size - column);
    prefetch_rows<kLaterRows>(ahead->x.from(row, column), 1, columns);
    prefetch_rows<kLaterRows>(ahead->y.from(row, column), 1, columns);
  }

  const SsdDiagonalParams& p_;
  int threads_;
  int64_t tasks_;
  int64_t heads_in_group_;
  Replicas<Scratch<Format>, SsdDiagonalParams> scratch_;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
size_t ssd_diagonal_cpu<Isa::SOLKERN_ISA>(const Call& call, const SsdDiagonalParams& params) {
  using namespace cpu::HWY_NAMESPACE;
  return params.args.x.dtype() == DType::bfloat16 ? call.launch<SsdDiagonal<Bfloat16>>(params)
                                                  : call.launch<SsdDiagonal<Float32>>(params);
}

}  // namespace solkern

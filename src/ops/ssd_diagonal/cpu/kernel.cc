// SSD's diagonal block on the CPU:  Y = (C·Bᵀ ∘ D)·X,  D[i][j] = exp(a[j+1] + … + a[i]) for j ≤ i.
//
// A task is one head of one chunk. A thread keeps C·Bᵀ while its tasks stay in one group.
// Everything else of a head fits in the first two cache levels, and the next head's rows are
// fetched from memory while this one's are multiplied. Products leave out the early tokens whose
// decay has come to exactly 0.
#include "cpu/causal.h"
#include "cpu/convert.h"
#include "cpu/parallel.h"
#include "cpu/tile.h"
#include "ops/ssd_diagonal/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

// The columns that are read and written together. Rows lie far apart, so less than two cache lines
// of each would be fetched again and again.
constexpr int64_t kStripColumns = 64;

template <class Format>
struct Scratch {
  Scratch(Arena& arena, const SsdDiagonalParams& p)
      : tokens(padded(p.length)),
        state_words(words_for<Format>(padded(p.state_size))),
        token_words(words_for<Format>(tokens)),
        cached_group(arena.take<int64_t>(1)),
        rows(arena.take<Word>(tokens, state_words)),
        b_transposed(arena.take<Word>(state_words, tokens)),
        gram(arena.take<float>(tokens, tokens)),
        a(arena.take<float>(tokens)),
        steps(arena.take<float>(tokens)),
        scores(arena.take<Word>(tokens, token_words)),
        skipped_tokens(arena.take<int64_t>(tokens / kCausalRows)),
        x(arena.take<Word>(token_words, kStripColumns)),
        y(arena.take<float>(kCausalRows, kStripColumns)) {}

  int64_t tokens;
  int64_t state_words;
  int64_t token_words;
  int64_t* cached_group;  // The group whose C·Bᵀ is in `gram`.
  Word* rows;             // B, then C
  Word* b_transposed;
  float* gram;
  float* a;
  float* steps;
  Word* scores;
  int64_t* skipped_tokens;  // For each tile of rows: the first tokens, whose decay is 0.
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
        multiply_c_by_b(head, s);
      }
      decay_scores(head, s);
      multiply_scores_by_x(head, head_of(std::min(task + 1, tasks_ - 1)), s);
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

  HWY_NOINLINE void multiply_c_by_b(const Head& head, const Scratch<Format>& s) const {
    const int64_t words = words_for<Format>(p_.state_size);
    pack_left<Format>(head.b, p_.length, p_.state_size, s.rows, s.state_words);
    transpose(s.rows, s.state_words, p_.length, words, s.b_transposed, s.tokens);
    pack_left<Format>(head.c, p_.length, p_.state_size, s.rows, s.state_words);
    lower_gram<Format>({s.rows, s.state_words}, s.b_transposed, words, p_.length, s.gram, s.tokens);
  }

  HWY_NOINLINE void decay_scores(const Head& head, const Scratch<Format>& s) const {
    load_row(head.a, p_.length, s.a);
    std::fill_n(s.skipped_tokens, s.tokens / kCausalRows, 0);
    const Decay decay(s.a, p_.length, s.steps);
    decay.for_each_strip_row(
        [s, may_skip = decay.never_rises()](int64_t i, int64_t j, Vector first, Vector second)
            SOLKERN_INLINE_LAMBDA {
              const float* gram = s.gram + i * s.tokens + j;
              store_left<Format>(load(gram) * first, load(gram + kLanes) * second,
                                 s.scores + i * s.token_words, j);
              if (i % kCausalRows != 0 || !may_skip) return;
              s.skipped_tokens[i / kCausalRows] +=
                  static_cast<int64_t>(hn::CountTrue(kFloat, first == zeros()) +
                                       hn::CountTrue(kFloat, second == zeros()));
            });
  }

  HWY_NOINLINE void multiply_scores_by_x(const Head& head, const Head& next,
                                         const Scratch<Format>& s) const {
    prefetch_rows(next.a, 1, p_.length);
    for (int64_t column = 0; column < p_.head_size; column += kStripColumns) {
      const int64_t columns = std::min(kStripColumns, p_.head_size - column);
      pack_right<Format>(head.x.from(0, column), p_.length, columns, s.x, kStripColumns);
      for (int64_t i = 0; i < p_.length; i += kCausalRows) {
        const int64_t rows = std::min<int64_t>(kCausalRows, p_.length - i);
        const int64_t first = s.skipped_tokens[i / kCausalRows] / Format::kDepth;
        prefetch_for_tile(head, next, i, column);
        for (int64_t panel = 0; panel < columns; panel += kPanel) {
          Tile<kCausalRows> y;
          y.template multiply_add<Format>(
              LeftRows{s.scores + i * s.token_words + first, s.token_words},
              RightRows{s.x + first * kStripColumns + panel, kStripColumns},
              words_for<Format>(i) - first);
          add_diagonal_block<Format>(y, {s.scores + i * s.token_words, s.token_words},
                                     {s.x + panel, kStripColumns}, i);
          y.store_to(s.y + panel, kStripColumns);
        }
        store_rows(s.y, kStripColumns, rows, columns, head.y.from(i, column));
      }
    }
  }

  HWY_INLINE void prefetch_for_tile(const Head& head, const Head& next, int64_t i,
                                    int64_t column) const {
    constexpr int64_t kOutputLead = int64_t{2} * kCausalRows;
    const int64_t columns = std::min(kStripColumns, p_.head_size - column);
    if (i + kOutputLead < p_.length) {
      prefetch_rows(head.y.from(i + kOutputLead, column), kCausalRows, columns);
    } else {
      const Matrix following =
          column + kStripColumns < p_.head_size ? head.y.from(0, column + kStripColumns) : next.y;
      prefetch_rows(following.from(i + kOutputLead - p_.length), kCausalRows, columns);
    }
    // Later tiles take longer, so they fetch more of the next inputs' rows.
    const auto rows_before = [&](int64_t row) {
      return std::min(row * row / p_.length, p_.length);
    };
    const int64_t first = rows_before(i);
    const int64_t rows = rows_before(i + kCausalRows) - first;
    prefetch_rows(next.x.from(first, column), rows, columns);
    if (next.b.data != head.b.data && column < p_.state_size) {
      prefetch_rows(next.b.from(first, column), rows,
                    std::min(kStripColumns, p_.state_size - column));
      prefetch_rows(next.c.from(first, column), rows,
                    std::min(kStripColumns, p_.state_size - column));
    }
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

// MLA with block tables, several query tokens, e4m3 caches and the smaller sizes.
#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/views.h"
#include "support/op_test.h"

namespace solkern::test {
namespace {

class MlaServing : public OpTest {
 protected:
  struct Shape {
    DType dtype = DType::bfloat16;
    DType cache = DType::bfloat16;
    int64_t tokens = 4;
    int64_t heads = 16;
    int64_t latent = 512;
    int64_t rotary = 64;
    int64_t page_size = 16;
  };

  // Unused rows of the cache are NaN, and unused entries of the table are out of range.
  MlaDecodeArgs make(const Shape& s, const std::vector<int64_t>& lengths) {
    const auto batch = std::ssize(lengths);
    const int64_t most =
        ceil_div(*std::max_element(lengths.begin(), lengths.end()), s.page_size) + 1;
    const std::vector<int64_t> pages = random_.distinct(batch * most, batch * most);
    const Tensor cache = output(s.cache, {batch * most, s.page_size, s.latent + s.rotary});
    const Tensor table = tensor(DType::int32, {batch, most}, constant(-5));
    for (int64_t item = 0; item < batch; ++item) {
      for (int64_t t = 0; t < lengths[item]; t += s.page_size) {
        const int64_t page = pages[item * most + t / s.page_size];
        fill(only(only(table, 0, item), 1, t / s.page_size), static_cast<double>(page));
        transform(only(cache, 0, page).sliced(1, 0, std::min(s.page_size, lengths[item] - t)),
                  [&](double) { return 4 * random_.normal(); });
      }
    }
    return {.q_nope = tensor(s.dtype, {batch, s.tokens, s.heads, s.latent}),
            .q_pe = tensor(s.dtype, {batch, s.tokens, s.heads, s.rotary}),
            .ckv_cache = cache.sliced(2, 0, s.latent),
            .kpe_cache = cache.sliced(2, s.latent, s.latent + s.rotary),
            .kv_indices = table,
            .kv_lens = indices(lengths),
            .sm_scale = 0.1F,
            .output = output(s.dtype, {batch, s.tokens, s.heads, s.latent}),
            .lse = output(DType::float32, {batch, s.tokens, s.heads}),
            .cache_scale = 0.3F};
  }

  void run(const MlaDecodeArgs& args) { OpTest::run(mla_decode, mla_decode_workspace_size, args); }

  // The arithmetic has the queries' accuracy, whatever the cache's dtype.
  static double bound(const MlaDecodeArgs& args) {
    const DType dtype = args.output.dtype();
    return dtype == DType::float32 ? 1e-4 : dtype == DType::float16 ? 1e-3 : 1e-2;
  }

  void expect_close(const MlaDecodeArgs& args, const reference::AttentionResult& expected) {
    SCOPED_TRACE(format_text("{} q {} {} cache {}", to_string(args.q_nope.dtype()),
                             to_string(args.q_nope.shape()), to_string(args.ckv_cache.dtype()),
                             to_string(args.ckv_cache.shape())));
    fill(args.output, kNaN);
    run(args);
    EXPECT_TRUE(is_close(args.output, expected.output, bound(args)));
    EXPECT_TRUE(is_close_lse(args.lse, expected.lse));
  }

  void expect_right(const MlaDecodeArgs& args) {
    const reference::AttentionResult expected = reference::mla_decode(args);
    with_every_setting([&] { expect_close(args, expected); });
  }

  // One query token of one sequence, as a call with kv_indptr and no axis of tokens.
  reference::Array run_alone(const MlaDecodeArgs& all, int64_t item, int64_t token) {
    const auto own = [&](const Tensor& queries) {
      return Tensor(matrix_of(queries, {item, token}).data, queries.dtype(),
                    {1, queries.shape()[2], last_size(queries)});
    };
    const int64_t pages = last_size(all.kv_indices);
    const int64_t keys = index_at(all.kv_lens, item) - all.q_nope.shape()[1] + 1 + token;
    MlaDecodeArgs one = all;
    one.q_nope = own(all.q_nope);
    one.q_pe = own(all.q_pe);
    one.kv_indptr = indices({0, pages});
    one.kv_indices = {matrix_of(all.kv_indices, {item}).data, DType::int32, {pages}};
    one.kv_lens = indices({std::max<int64_t>(keys, 0)});
    one.output = output_like(one.q_nope);
    one.lse = {};
    run(one);
    return reference::read_all(one.output);
  }
};

TEST_P(MlaServing, GivesEachQueryTokenWhatAPlainCallWould) {
  for (int trial = 0; trial < trials(24, 6); ++trial) {
    use_threads(1 + trial % 4);
    const DType dtype = dtypes()[trial % dtypes().size()];
    const DType narrow =
        dtype == DType::float32 ? std::array{DType::float16, DType::bfloat16}[trial % 2] : dtype;
    const Shape shape{.dtype = dtype,
                      .cache = trial % 4 < 2 ? DType::float8_e4m3fn : narrow,
                      .tokens = 1 + (trial + 3) % 5,
                      .heads = trial % 3 == 0 ? 16 : 1 + random_.below(24),
                      .latent = trial % 5 % 3 == 1 ? 256 : 512,
                      .rotary = trial % 7 % 3 == 2 ? 32 : 64,
                      .page_size = 1 + random_.below(40)};
    // Some sequences are shorter than their query tokens, and some end just after a tile's start.
    const MlaDecodeArgs args = make(shape, {97 + random_.below(2), 0, 2, 1 + random_.below(70)});
    expect_right(args);
    for (const int64_t item : {0, 2}) {
      const int64_t token = random_.below(shape.tokens);
      EXPECT_TRUE(is_close(only(only(args.output, 0, item), 1, token), run_alone(args, item, token),
                           2 * bound(args)));
    }
  }
}

TEST_P(MlaServing, HidesLaterTokensThatLieInAnotherPartOfALongSequence) {
  use_threads(2);
  expect_right(make({.tokens = 16, .heads = 2}, {is_on_cuda() ? 200 : 6150}));
  use_threads(1);
  expect_right(make({.tokens = 16, .heads = 2, .page_size = 64}, {is_on_cuda() ? 4100 : 6150}));
}

// From 16 tokens on, a page's size decides how many boxes of TMA make a tile. The last sequence
// ends with a whole tile, of which only its last query token sees all.
TEST_P(MlaServing, TakesManyQueryRowsInPagesOfAnySize) {
  const std::vector<int64_t> lengths = {263, 0, 1, 128};
  use_threads(3);
  expect_right(make({.page_size = 64}, lengths));
  for (const Shape& shape : std::initializer_list<Shape>{
           {.tokens = 1, .heads = 128, .page_size = 128},
           {.dtype = DType::float16, .cache = DType::float16, .tokens = 3, .heads = 25},
           {.latent = 256, .rotary = 32, .page_size = 96},
           {.page_size = 1},
           {.cache = DType::float8_e4m3fn, .page_size = 64}}) {
    use_threads(2 + static_cast<int>(random_.below(5)));
    const MlaDecodeArgs args = make(shape, lengths);
    expect_close(args, reference::mla_decode(args));
  }
}

// With so many rows for each multiprocessor, CUDA's merge takes four heads and three parts at once.
TEST_P(MlaServing, MergesALongSequenceAmongShortOnes) {
  use_threads(7);
  const MlaDecodeArgs args = make({}, {3, 700, 0, 5});
  expect_close(args, reference::mla_decode(args));
}

TEST_P(MlaServing, CatchesABadPageInTheMiddleOfASequence) {
  if (!is_on_cuda()) GTEST_SKIP() << "the CPU refuses the call";
  use_threads(2);
  for (const auto& [page_size, page] : {std::pair{16, -1}, {64, 1000}}) {
    const MlaDecodeArgs args = make({.page_size = page_size}, {192, 128});
    fill(only(only(args.kv_indices, 0, 0), 1, 112 / page_size), page);
    run(args);
    for (const Tensor& result : {args.output, args.lse}) {
      EXPECT_TRUE(std::ranges::all_of(values_of(only(result, 0, 0)),
                                      [](double value) { return std::isnan(value); }));
      EXPECT_FALSE(has_nan(only(result, 0, 1)));
    }
  }
}

TEST_P(MlaServing, WidensEveryFloat8NumberExactly) {
  for (const DType dtype : dtypes()) {
    MlaDecodeArgs args =
        make({.dtype = dtype, .cache = DType::float8_e4m3fn, .tokens = 1, .heads = 1}, {1, 1, 1});
    args.cache_scale = 1;
    const auto row_of_item = [&](int64_t item) {
      return only(only(args.ckv_cache, 0, index_at(args.kv_indices, item, 0)), 1, 0);
    };
    const auto bytes = [&](int64_t item) {
      return static_cast<uint8_t*>(const_cast<void*>(row_of_item(item).data()));
    };
    for (int i = 0; i < 512; ++i)
      bytes(0)[i] = i / 2 % 128 == 127 ? 0 : (i / 2 + 128 * (i % 2)) % 256;
    bytes(1)[5] = 0x7F;
    bytes(2)[6] = 0xFF;
    run(args);
    EXPECT_EQ(values_of(only(args.output, 0, 0)), values_of(row_of_item(0)));
    EXPECT_TRUE(has_nan(only(args.output, 0, 1)) && has_nan(only(args.output, 0, 2)));
  }
}

TEST_P(MlaServing, ReadsAndWritesAnyStrides) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    for (const DType cache : {DType::float8_e4m3fn, DType::bfloat16}) {
      // The far layout has no room for the bytes of an e4m3 cache.
      if (layout == Layout::far && cache != DType::bfloat16) continue;
      expect_right(
          make({.cache = cache, .tokens = 2, .heads = 3, .latent = 256, .rotary = 32}, {40, 3}));
    }
  }
}

TEST_P(MlaServing, CatchesABadBlockTable) {
  for (const DType cache : {DType::float8_e4m3fn, DType::bfloat16}) {
    for (const int64_t length : {33, 65, -1}) {
      MlaDecodeArgs args = make({.cache = cache}, {20, 40});
      args.kv_lens = indices({length, 40});
      if (is_on_cuda()) {
        run(args);
        EXPECT_TRUE(has_nan(only(args.output, 0, 0)) && !has_nan(only(args.output, 0, 1)));
      } else {
        EXPECT_TRUE(is_refused([&] { run(args); },
                               length == 33 ? "kv_indices[0, 2] must be one of"
                                            : "kv_lens[0] must be from 0 to the 64 tokens"));
      }
      args.kv_lens = {};
      EXPECT_TRUE(is_refused([&] { run(args); }, "kv_lens must be given with a block table"));
    }
  }
}

SOLKERN_ON_EVERY_BACK_END(MlaServing);

}  // namespace
}  // namespace solkern::test

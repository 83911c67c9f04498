#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "support/op_test.h"

namespace solkern::test {
namespace {

class MlaDecode : public OpTest {
 protected:
  // Pages are scattered. Unused ones, and the tails of last ones, are NaN.
  MlaDecodeArgs make(DType dtype, const std::vector<int64_t>& lengths, int64_t heads = 16,
                     int64_t page_size = 1) {
    std::vector<int64_t> starts = {0};
    for (const int64_t length : lengths)
      starts.push_back(starts.back() + ceil_div(length, page_size));
    const int64_t pages = starts.back() + 5;
    const std::vector<int64_t> table = random_.distinct(starts.back(), pages);
    const Tensor cache = output(dtype, {pages, page_size, 576});
    for (size_t item = 0; item < lengths.size(); ++item) {
      for (int64_t t = 0; t < lengths[item]; t += page_size) {
        const Tensor page = only(cache, 0, table[starts[item] + t / page_size]);
        transform(page.sliced(1, 0, std::min(page_size, lengths[item] - t)),
                  [&](double) { return random_.normal(); });
      }
    }
    const auto batch = std::ssize(lengths);
    const DType index_type = dtype == DType::float16 ? DType::int64 : DType::int32;
    return {.q_nope = tensor(dtype, {batch, heads, 512}),
            .q_pe = tensor(dtype, {batch, heads, 64}),
            .ckv_cache = cache.sliced(2, 0, 512),
            .kpe_cache = cache.sliced(2, 512, 576),
            .kv_indptr = indices(starts, index_type),
            .kv_indices = indices(table, index_type),
            .kv_lens = page_size > 1 ? indices(lengths, index_type) : Tensor(),
            .sm_scale = 0.1F,
            .output = output(dtype, {batch, heads, 512}),
            .lse = output(DType::float32, {batch, heads})};
  }

  static double bound(DType dtype) { return dtype == DType::float32 ? 1e-4 : 1e-2; }

  void run(const MlaDecodeArgs& args) { OpTest::run(mla_decode, mla_decode_workspace_size, args); }

  void merge(MergeAttentionArgs args) {
    run_on(
        tensors_of(args), [] { return 0; }, [&](Workspace) { merge_attention(context_, args); });
  }

  void expect_right(const MlaDecodeArgs& args) {
    SCOPED_TRACE(format_text("{} q {} cache {}", to_string(args.q_nope.dtype()),
                             to_string(args.q_nope.shape()), to_string(args.ckv_cache.shape())));
    run(args);
    const reference::AttentionResult expected = reference::mla_decode(args);
    EXPECT_TRUE(is_close(args.output, expected.output, bound(args.output.dtype())));
    if (args.lse) {
      EXPECT_TRUE(is_close_lse(args.lse, expected.lse));
    }
  }

  struct Sink {
    double gap;  // Between its logit and the other keys'.
    int64_t others;
    double sink_value;
  };

  // The other keys are alike, with values of 1,000, so their rounding errors are alike too. The
  // sink comes first in one sequence and last in another.
  void expect_right_with_sink(DType dtype, const Sink& sink, double error_bound) {
    SCOPED_TRACE(format_text("{} gap {} over {}", to_string(dtype), sink.gap, sink.others));
    MlaDecodeArgs args = make(dtype, {1, 1}, 1);
    std::vector<int64_t> table(2 * sink.others + 2, 1);
    table.front() = table.back() = 0;
    args.kv_indices = indices(table);
    args.kv_indptr = indices({0, sink.others + 1, 2 * sink.others + 2});
    args.sm_scale = 1.0F;
    args.lse_base = LseBase::e;
    for (const Tensor& zero : {args.q_nope, args.q_pe, args.kpe_cache}) fill(zero, 0);
    fill(only(args.q_pe, 2, 0), 1);
    fill(only(only(args.kpe_cache, 0, 0), 2, 0), sink.gap);
    fill(only(args.ckv_cache, 0, 0), sink.sink_value);
    fill(only(args.ckv_cache, 0, 1), 1000);
    run(args);
    const double others = static_cast<double>(sink.others) * std::exp(-sink.gap);
    const auto both = [&](const Tensor& like, double value) {
      return reference::read_all(tensor(DType::float32, like.shape(), constant(value)));
    };
    const double mean = (sink.sink_value + 1000 * others) / (1 + others);
    EXPECT_TRUE(is_close(args.output, both(args.output, mean), error_bound));
    EXPECT_TRUE(is_close_lse(args.lse, both(args.lse, sink.gap + std::log1p(others))));
  }
};

TEST_P(MlaDecode, TakesAnyHeadsAndPageSize) {
  for (const DType dtype : dtypes()) {
    for (const auto& [heads, page_size] : {std::pair{1, 64}, {5, 7}, {16, 1}, {20, 16}, {128, 3}}) {
      expect_right(make(dtype, {1, 130, 17}, heads, page_size));
    }
  }
}

TEST_P(MlaDecode, IsRightInEveryConfiguration) {
  use_threads(12);  // Room for a cluster for each sequence.
  for (const DType dtype : dtypes()) {
    with_every_setting([&] { expect_right(make(dtype, {400, 3, 70})); });
    expect_right(make(dtype, {108}));
  }
}

TEST_P(MlaDecode, DividesAnyLengthsAmongAnyThreads) {
  for (int trial = 0; trial < trials(24, 12); ++trial) {
    use_threads(1 + static_cast<int>(random_.below(9)));
    std::vector<int64_t> lengths(1 + random_.below(8));
    for (int64_t& length : lengths) length = random_.below(random_.below(3) == 0 ? 300 : 20);
    MlaDecodeArgs args = make(dtypes()[trial % dtypes().size()], lengths, 3, 1 + random_.below(4));
    if (trial % 2 == 0) args.lse_base = LseBase::e;
    if (trial % 5 == 0) args.lse = {};
    expect_right(args);
  }
  use_threads(2);
  expect_right(make(DType::bfloat16, {3000, 3, 1500}, 2));
  use_threads(5);
  expect_right(make(DType::bfloat16, std::vector<int64_t>(100, 2), 2));
}

TEST_P(MlaDecode, IsUnaffectedByHugeLogits) {
  // A logit of 700 is rounded to float32 up to 64 times, and its absolute error is the relative
  // error of its weight. That can show in a single row, though not in the whole.
  constexpr double kLogitError = 700 * 0x1p-24 * 8;
  const auto expect_right = [&](const MlaDecodeArgs& args) {
    run(args);
    const reference::AttentionResult expected = reference::mla_decode(args);
    const double usual = bound(args.output.dtype());
    EXPECT_TRUE(is_close(args.output, expected.output, std::max(usual, kLogitError)));
    EXPECT_LE(eval::compare(args.output, eval::Expected::whole(expected.output), {}).l2_error,
              usual);
    EXPECT_TRUE(is_close_lse(args.lse, expected.lse));
  };
  for (const DType dtype : dtypes()) {
    for (const double sign : {1, -1}) {
      const MlaDecodeArgs args = make(dtype, {250, 9});
      fill(only(args.q_pe, 2, 0), sign * 70);
      fill(only(args.kpe_cache, 2, 0), 100);
      expect_right(args);
    }
    MlaDecodeArgs peaked = make(dtype, {250, 9});
    peaked.sm_scale = 10.0F;
    expect_right(peaked);
  }
}

// Each of the other keys adds less than float32's last bit, or float16's smallest number.
TEST_P(MlaDecode, CountsManySmallWeightsBesideASink) {
  use_threads(1);
  for (const DType dtype : dtypes()) {
    expect_right_with_sink(dtype, {.gap = 17.5, .others = 2048, .sink_value = 0}, bound(dtype));
    expect_right_with_sink(dtype, {.gap = 10, .others = 95, .sink_value = 0}, bound(dtype));
    expect_right_with_sink(dtype, {.gap = 8, .others = 2048, .sink_value = 100}, bound(dtype));
  }
  if (is_on_cuda()) return;  // It has no float32.
  // 2e-5 allows for 300 roundings that all go one way, however many keys there are.
  expect_right_with_sink(DType::float32, {.gap = 17.5, .others = 131072, .sink_value = -500}, 2e-5);
  expect_right_with_sink(DType::float32, {.gap = 21.5, .others = 131072, .sink_value = -500}, 2e-5);
}

// One block takes the whole sequence on CUDA, and so sums it in several segments.
TEST_P(MlaDecode, CountsEveryWeightOfALongSequence) {
  use_threads(1);
  expect_right_with_sink(DType::float16, {.gap = 25, .others = 8300, .sink_value = 0}, 1e-2);
  MlaDecodeArgs args = make(DType::bfloat16, {8300}, 9, 100);
  args.sm_scale = 0.3F;
  expect_right(args);
}

TEST_P(MlaDecode, MergesMorePartsThanItReadsAtOnce) {
  use_threads(44);
  const MlaDecodeArgs args = make(DType::bfloat16, {1330, 5}, 2, 70);
  with_every_setting([&] { expect_right(args); });
}

// An engine's table has room for the longest sequence, so most parts may be left without tokens.
TEST_P(MlaDecode, TakesOneSequenceInAMostlyUnusedPageTable) {
  use_threads(30);
  MlaDecodeArgs args = make(DType::bfloat16, {1500}, 20, 50);
  for (const int64_t length : {0, 1, 100, 1500}) {
    args.kv_lens = indices({length});
    expect_right(args);
  }
  if (!is_on_cuda()) return;
  args.kv_lens = indices({1501});
  run(args);
  EXPECT_TRUE(has_nan(args.output) && has_nan(args.lse));
}

TEST_P(MlaDecode, AveragesTheLargestValuesWithoutOverflow) {
  use_threads(4);
  for (const auto& [dtype, largest] :
       {std::pair{DType::float16, 65504.0}, {DType::bfloat16, 3e38}}) {
    if (dtype == DType::bfloat16 && !is_on_cuda()) continue;  // The CPU's weights are near 1.
    MlaDecodeArgs args = make(dtype, {300, 40}, 4, 20);
    fill(args.ckv_cache, largest);
    fill(args.q_nope, 0);
    with_every_setting([&] { expect_right(args); });
  }
}

// The halves of the sequence have large values that cancel, so partial results need float32.
TEST_P(MlaDecode, KeepsWhatIsLeftWhenPartsCancel) {
  use_threads(8);
  for (const DType dtype : {DType::bfloat16, DType::float16}) {
    const MlaDecodeArgs args = make(dtype, {512}, 2, 256);
    fill(args.q_nope, 0);
    fill(args.q_pe, 0);
    for (const int64_t half : {0, 1}) {
      transform(only(args.ckv_cache, 0, reference::read_index(args.kv_indices, half)),
                [&](double value) { return value + (half == 0 ? 64 : -64); });
    }
    with_every_setting([&] { expect_right(args); });
  }
}

TEST_P(MlaDecode, IsAccurateInASmallSequenceBesideALargeOne) {
  for (const DType dtype : dtypes()) {
    const MlaDecodeArgs args = make(dtype, {200, 200}, 2, 200);
    for (const auto& [item, factor] : {std::pair{0, 1e4}, {1, 1e-3}}) {
      multiply(only(args.ckv_cache, 0, reference::read_index(args.kv_indices, item)), factor);
      multiply(only(args.q_nope, 0, item), 1 / factor);
    }
    expect_right(args);
  }
}

TEST_P(MlaDecode, GivesZeroAndMinusInfinityForNoTokens) {
  const MlaDecodeArgs args = make(DType::bfloat16, {0, 200, 0, 0, 3, 0});
  expect_right(args);
  EXPECT_EQ(values_of(only(args.output, 0, 2)), std::vector<double>(size_t{16} * 512, 0));
  EXPECT_EQ(values_of(only(args.lse, 0, 5)), std::vector<double>(16, -kInfinity));
  expect_right(make(DType::bfloat16, {0, 0}));
  expect_right(make(DType::bfloat16, {}));
}

TEST_P(MlaDecode, IgnoresTheUnusedEntriesOfAPaddedPageTable) {
  MlaDecodeArgs args = make(DType::bfloat16, {8, 8}, 16, 4);
  args.kv_lens = indices({3, 8});
  fill(only(args.kv_indices, 0, 1), -1);
  expect_right(args);
}

TEST_P(MlaDecode, ReadsAndWritesAnyStrides) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    for (const DType dtype : dtypes()) expect_right(make(dtype, {110, 5}, 16, 2));
  }
  MlaDecodeArgs args = make(DType::bfloat16, {40, 5});
  args.q_nope = repeated(args.q_nope, 1);
  args.kpe_cache = repeated(args.kpe_cache, 2);
  expect_right(args);
}

TEST_P(MlaDecode, TakesMoreThan65535Heads) {
  constexpr int64_t kBatch = 513;
  MlaDecodeArgs args = make(DType::bfloat16, {2}, 128);
  const reference::AttentionResult expected = reference::mla_decode(args);
  const auto for_all = [](const Tensor& q) {
    return Tensor(q.data(), q.dtype(), {kBatch, 128, q.shape()[2]}, {0, q.strides()[1], 1});
  };
  std::vector<int64_t> starts(kBatch + 1, 0);
  starts.back() = 2;
  args.q_nope = for_all(args.q_nope);
  args.q_pe = for_all(args.q_pe);
  args.kv_indptr = indices(starts);
  args.output = output(DType::bfloat16, {kBatch, 128, 512});
  args.lse = output(DType::float32, {kBatch, 128});
  run(args);
  EXPECT_TRUE(is_close(only(args.output, 0, kBatch - 1), expected.output, 1e-2));
  EXPECT_FALSE(has_nan(args.lse));
}

TEST_P(MlaDecode, KeepsNaNInItsOwnSequenceAndHead) {
  for (const DType dtype : dtypes()) {
    MlaDecodeArgs args = make(dtype, {201, 7, 101});
    run(args);
    const Tensor clean = std::exchange(args.output, output_like(args.output));
    fill(only(only(args.ckv_cache, 0, reference::read_index(args.kv_indices, 200)), 2, 9), kNaN);
    fill(only(only(args.q_pe, 0, 2), 1, 0), kNaN);
    run(args);
    EXPECT_TRUE(has_nan(only(args.output, 0, 0)));
    EXPECT_TRUE(has_nan(only(args.lse, 0, 0)));
    EXPECT_TRUE(is_same(only(args.output, 0, 1), only(clean, 0, 1)));
    EXPECT_TRUE(has_nan(only(only(args.output, 0, 2), 1, 0)));
    EXPECT_TRUE(
        is_same(only(args.output, 0, 2).sliced(1, 1, 16), only(clean, 0, 2).sliced(1, 1, 16)));
  }
}

// CUDA cannot look at the table before it runs, so there the sequence becomes NaN.
TEST_P(MlaDecode, CatchesABadPageTable) {
  const MlaDecodeArgs good = make(DType::bfloat16, {2, 2});
  const auto catches = [&](int64_t sequence, const std::string& text, const auto& spoil) {
    MlaDecodeArgs args = good;
    spoil(args);
    fill(args.output, 7);
    if (is_on_cuda()) {
      run(args);
      EXPECT_TRUE(has_nan(only(args.output, 0, sequence)) && has_nan(only(args.lse, 0, sequence)))
          << text;
      const int64_t other = 1 - sequence;
      EXPECT_FALSE(has_nan(only(args.output, 0, other))) << text;
    } else {
      EXPECT_TRUE(is_refused([&] { run(args); }, "mla_decode: " + text));
      EXPECT_EQ(values_of(args.output), std::vector<double>(args.output.elements(), 7));
    }
  };
  const auto with_page = [&](int64_t entry, double page, DType dtype = DType::int32) {
    return [=, this](MlaDecodeArgs& args) {
      args.kv_indices = indices({0, 0, 0, 0}, dtype);
      copy(good.kv_indices, args.kv_indices);
      fill(only(args.kv_indices, 0, entry), page);
    };
  };
  catches(1, "kv_indices[3] must be one of the cache's 9 pages, got 9", with_page(3, 9));
  catches(0, "kv_indices[0] must be one of the cache's 9 pages, got -1", with_page(0, -1));
  catches(0, "kv_indices[1]", with_page(1, 0x1p32, DType::int64));
  catches(1, "kv_indptr must never fall, got 3 then 2", [&](auto& a) {
    a.kv_indptr = indices({0, 3, 2});
  });
  catches(1, "kv_indptr must stay within the 4 entries", [&](auto& a) {
    a.kv_indptr = indices({0, 2, 5});
  });
  catches(1, "kv_lens[1] must be from 0 to the 2 tokens", [&](auto& a) {
    a.kv_lens = indices({2, 3});
  });
}

TEST_P(MlaDecode, RefusesBadArguments) {
  MlaDecodeArgs args = make(DType::bfloat16, {2, 2});
  args.sm_scale.reset();
  EXPECT_TRUE(is_refused([&] { run(args); }, "mla_decode: sm_scale must be given"));
  args.q_nope = args.q_pe;
  EXPECT_TRUE(is_refused([&] { run(args); }, "q_nope must have a last axis of 512 or 256"));
}

TEST_P(MlaDecode, MergesShardsIntoTheWhole) {
  for (const DType dtype : dtypes()) {
    for (const LseBase base : {LseBase::two, LseBase::e}) {
      MlaDecodeArgs whole = make(dtype, {90}, 4);
      whole.lse_base = base;
      const MutableTensor outputs = output(dtype, {3, 4, 512});
      const MutableTensor lses = output(DType::float32, {3, 4});
      MlaDecodeArgs shards = whole;  // As three sequences with one query.
      shards.q_nope = Tensor(whole.q_nope.data(), dtype, {3, 4, 512}, {0, 512, 1});
      shards.q_pe = Tensor(whole.q_pe.data(), dtype, {3, 4, 64}, {0, 64, 1});
      shards.kv_indptr = indices({0, 30, 30, 90});
      shards.output = outputs;
      shards.lse = lses;
      run(shards);
      fill(only(outputs, 0, 1), kNaN);
      merge({.outputs = Tensor(outputs.data(), dtype, {3, 1, 4, 512}),
             .lses = Tensor(lses.data(), DType::float32, {3, 1, 4}),
             .lse_base = base,
             .output = whole.output,
             .lse = whole.lse});
      const reference::AttentionResult expected = reference::mla_decode(whole);
      EXPECT_TRUE(is_close(whole.output, expected.output, bound(dtype)));
      EXPECT_TRUE(is_close_lse(whole.lse, expected.lse));
    }
  }
}

TEST_P(MlaDecode, MergesAnySizesAndStrides) {
  for (const Layout layout : kOddLayouts) {
    layout_ = layout;
    const int64_t size = 1 + random_.below(1100);
    const MergeAttentionArgs args{.outputs = tensor(DType::float16, {4, 3, 2, size}),
                                  .lses = tensor(DType::float32, {4, 3, 2}, uniform(695, 700)),
                                  .output = output(DType::float32, {3, 2, size}),
                                  .lse = output(DType::float32, {3, 2})};
    fill(only(args.lses, 1, 1), -kInfinity);
    merge(args);
    const reference::AttentionResult expected = reference::merge_attention(args);
    EXPECT_TRUE(is_close(args.output, expected.output, 1e-5));
    EXPECT_TRUE(is_close_lse(args.lse, expected.lse));

    fill(only(only(args.lses, 0, 2), 1, 2), kNaN);
    merge(args);
    EXPECT_TRUE(has_nan(only(args.output, 0, 2)));
    EXPECT_FALSE(has_nan(args.output.sliced(0, 0, 2)));
  }
}

// FlashMLA marks an empty part with +inf, and leaves anything in its output.
TEST_P(MlaDecode, MergeIgnoresEmptyParts) {
  for (const double mark : {-kInfinity, kInfinity}) {
    for (const double garbage : {kNaN, kInfinity, 1e30}) {
      const MergeAttentionArgs args{.outputs = tensor(DType::bfloat16, {4, 2, 3, 64}),
                                    .lses = tensor(DType::float32, {4, 2, 3}),
                                    .output = output(DType::float32, {2, 3, 64}),
                                    .lse = output(DType::float32, {2, 3})};
      // The first and last parts of sequence 0 are empty, and all the parts of sequence 1.
      for (const auto& [axis, index] : {std::pair{0, 0}, {0, 3}, {1, 1}}) {
        fill(only(args.lses, axis, index), mark);
        fill(only(args.outputs, axis, index), garbage);
      }
      merge(args);
      const reference::AttentionResult expected =
          reference::merge_attention({.outputs = only(args.outputs, 1, 0).sliced(0, 1, 3),
                                      .lses = only(args.lses, 1, 0).sliced(0, 1, 3)});
      EXPECT_TRUE(is_close(only(args.output, 0, 0), expected.output, 1e-5)) << mark;
      EXPECT_TRUE(is_close_lse(only(args.lse, 0, 0), expected.lse)) << mark;
      EXPECT_EQ(values_of(only(args.output, 0, 1)), std::vector<double>(size_t{3} * 64, 0));
      EXPECT_EQ(values_of(only(args.lse, 0, 1)), std::vector<double>(3, -kInfinity));
    }
  }
}

TEST_P(MlaDecode, MergeCountsManySmallPartsBesideALargeOne) {
  const MergeAttentionArgs args{.outputs = tensor(DType::float32, {4096, 1, 1, 8}, constant(1)),
                                .lses = tensor(DType::float32, {4096, 1, 1}, constant(0)),
                                .output = output(DType::float32, {1, 1, 8}),
                                .lse = output(DType::float32, {1, 1})};
  fill(only(args.outputs, 0, 0), -1);
  fill(only(args.lses, 0, 0), 25.1);  // Each other part adds less than half of the last bit.
  merge(args);
  const reference::AttentionResult expected = reference::merge_attention(args);
  EXPECT_TRUE(is_close(args.output, expected.output, 1e-4));
  EXPECT_TRUE(is_close_lse(args.lse, expected.lse));
}

SOLKERN_ON_EVERY_BACK_END(MlaDecode);

}  // namespace
}  // namespace solkern::test

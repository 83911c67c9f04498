// MLA decode over pages of 64 tokens, with DeepSeek-V3's scale. All sequences have one length, as
// in the published comparisons.
#include <cmath>

#include "problems/serving/serving.h"

namespace solkern::eval::serving {
namespace {

constexpr int64_t kPageSize = 64;

double page_count(const Sizes& s) {
  return size(s, "batch_size") * std::ceil(size(s, "seq_len") / kPageSize);
}

void shuffle_pages(const Sizes& sizes, Random random, Tensors& tensors) {
  const int64_t batch = sizes.at("batch_size");
  const std::vector<int64_t> pages = random.distinct(sizes.at("num_pages"), sizes.at("num_pages"));
  for (int64_t i = 0; i < std::ssize(pages); ++i) {
    tensors.at("kv_indices").set(i, static_cast<double>(pages[i]));
  }
  for (int64_t item = 0; item <= batch; ++item) {
    const int64_t start = item * (std::ssize(pages) / batch);
    if (tensors.contains("kv_indptr"))
      tensors.at("kv_indptr").set(item, static_cast<double>(start));
    if (item < batch) tensors.at("kv_lens").set(item, size(sizes, "seq_len"));
  }
}

MlaDecodeArgs paged_arguments(const Views& tensors) {
  return {.q_nope = tensors.at("q_nope"),
          .q_pe = tensors.at("q_pe"),
          .ckv_cache = tensors.at("ckv_cache"),
          .kpe_cache = tensors.at("kpe_cache"),
          .kv_indptr = tensors.contains("kv_indptr") ? tensors.at("kv_indptr") : MutableTensor(),
          .kv_indices = tensors.at("kv_indices"),
          .kv_lens = tensors.at("kv_lens"),
          .sm_scale = scalar(tensors, "sm_scale"),
          .output = tensors.at("output"),
          .lse = tensors.at("lse"),
          .cache_scale = tensors.contains("cache_scale") ? scalar(tensors, "cache_scale") : 1};
}

BoundCall bind_paged(const Views& tensors) {
  return bind_call(paged_arguments(tensors), solkern::mla_decode, mla_decode_workspace_size);
}

std::vector<Expected> expect_paged(const Views& tensors, Random random) {
  constexpr int64_t kMostLogits = int64_t{1} << 21;
  const MlaDecodeArgs all = paged_arguments(tensors);
  const int64_t logits =
      all.lse.elements() / all.lse.shape()[0] * reference::read_index(all.kv_lens, 0);
  const std::vector<int64_t> items =
      random.sample(std::max<int64_t>(kMostLogits / logits, 2), all.q_nope.shape()[0]);
  std::vector<reference::AttentionResult> results(items.size());
#pragma omp parallel for
  for (size_t i = 0; i < items.size(); ++i) {
    MlaDecodeArgs one = all;
    for (Tensor* input : {&one.q_nope, &one.q_pe, &one.kv_lens})
      *input = entry(*input, 0, items[i]);
    if (all.kv_indptr) {
      one.kv_indptr = all.kv_indptr.sliced(0, items[i], items[i] + 2);
    } else {
      one.kv_indices = entry(all.kv_indices, 0, items[i]);
    }
    results[i] = reference::mla_decode(one);
  }
  const auto of = [&](int64_t item) -> const reference::AttentionResult& {
    return results[std::lower_bound(items.begin(), items.end(), item) - items.begin()];
  };
  return {expect_items(items, [&](int64_t item) { return of(item).output; }),
          expect_items(items, [&](int64_t item) { return of(item).lse; })};
}

}  // namespace

Problem mla_decode() {
  constexpr DType kType = DType::bfloat16;
  return {.name = "mla_decode",
          .axes = {{"batch_size"}, {"seq_len"}, {"heads"}},
          .constants = {{"page_size", kPageSize}, {"latent", 512}, {"rotary", 64}},
          .derived = {{"num_pages", "batch_size * ((seq_len + 63) // 64)", page_count}},
          .inputs = {{"q_nope", kType, {"batch_size", "heads", "latent"}},
                     {"q_pe", kType, {"batch_size", "heads", "rotary"}},
                     {"ckv_cache", kType, {"num_pages", "page_size", "latent"}},
                     {"kpe_cache", kType, {"num_pages", "page_size", "rotary"}},
                     {"kv_indptr", DType::int32, {Dimension("batch_size", 1, 1)}, nullptr},
                     {"kv_indices", DType::int32, {"num_pages"}, nullptr},
                     {"kv_lens", DType::int32, {"batch_size"}, nullptr},
                     {"sm_scale", DType::float32, {}, constant(0.1352337747812271)}},
          .outputs = {{"output", kType, {"batch_size", "heads", "latent"}},
                      {"lse", DType::float32, {"batch_size", "heads"}}},
          .tolerance = {.atol = 1e-2, .rtol = 1e-2, .l2 = 1e-2},
          .operands = Operands::bfloat16,
          .cases = {{{128, 4096, 16}}, {{128, 4096, 64}}, {{128, 4096, 128}}},
          .bind = bind_paged,
          .reference = expect_paged,
          .reference_bytes =
              [](const Sizes& s) {
                return size(s, "heads") * (9e3 * size(s, "batch_size") + 16 * size(s, "seq_len"));
              },
          .flops =
              [](const Sizes& s) {
                return 2176 * size(s, "batch_size") * size(s, "seq_len") * size(s, "heads");
              },
          .finish_inputs = shuffle_pages,
          .unread_bytes =
              [](const Sizes& s) {
                return 1152 *
                       (kPageSize * page_count(s) - size(s, "batch_size") * size(s, "seq_len"));
              }};
}

// Four query tokens, and a block table.
Problem mla_drafts() {
  constexpr int kDrafts = 4;
  Problem problem = mla_decode();
  problem.name = "mla_drafts";
  problem.constants["query_tokens"] = kDrafts;
  problem.axes[1].least = kDrafts;
  problem.derived.push_back({"pages_in_row", "(seq_len + 63) // 64", [](const Sizes& s) {
                               return std::ceil(size(s, "seq_len") / kPageSize);
                             }});
  std::erase_if(problem.inputs, [](const TensorSpec& input) { return input.name == "kv_indptr"; });
  for (auto* specs : {&problem.inputs, &problem.outputs}) {
    for (TensorSpec& spec : *specs) {
      if (spec.name == "kv_indices") spec.shape = {"batch_size", "pages_in_row"};
      if (spec.shape.size() > 1 && spec.shape[1].name == "heads")
        spec.shape.insert(spec.shape.begin() + 1, "query_tokens");
    }
  }
  problem.cases.resize(1);
  for (auto* count : {&problem.flops, &problem.reference_bytes})
    *count = [of_one = *count](const Sizes& s) { return kDrafts * of_one(s); };
  return problem;
}

Problem mla_float8() {
  Problem problem = mla_decode();
  problem.name = "mla_float8";
  for (TensorSpec& input : problem.inputs) {
    if (input.name.ends_with("_cache"))
      input = {input.name, DType::float8_e4m3fn, input.shape, normal(16)};
  }
  problem.inputs.push_back({"cache_scale", DType::float32, {}, constant(0.06)});
  problem.cases.resize(1);
  problem.unread_bytes = [of_16_bits = problem.unread_bytes](const Sizes& s) {
    return of_16_bits(s) / 2;
  };
  return problem;
}

}  // namespace solkern::eval::serving

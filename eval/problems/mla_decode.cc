#include "problems/adapters/mla_decode.h"

#include <numeric>

#include "core/text.h"
#include "problems/problems.h"
#include "reference/reference.h"

namespace solkern::eval {
namespace {

// Lengths are uneven, and one sequence is five times as long as the others' average.
void draw_lengths(Random& random, int64_t tokens, const HostTensor& kv_indptr) {
  const int64_t batch = kv_indptr.elements() - 1;
  std::vector<double> ends(batch);
  uniform(0.25, 1.75)(random, ends);
  ends[random.below(batch)] = 5;
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  kv_indptr.set(0, 0);
  for (int64_t item = 0; item < batch; ++item) {
    kv_indptr.set(item + 1, ends[item] / ends.back() * static_cast<double>(tokens));
  }
}

// The benchmark's page tables are not published, only their sizes. Ours scatter distinct pages over
// the whole cache. The other pages start as NaN, so that a stray read shows.
void draw_pages(const Sizes& sizes, Random random, Tensors& tensors) {
  const std::vector<int64_t> pages =
      random.distinct(sizes.at("num_kv_indices"), sizes.at("num_pages"));
  draw_lengths(random, std::ssize(pages), tensors.at("kv_indptr"));
  for (int64_t i = 0; i < std::ssize(pages); ++i) {
    tensors.at("kv_indices").set(i, static_cast<double>(pages[i]));
  }
  for (const char* name : {"ckv_cache", "kpe_cache"}) {
    HostTensor& cache = tensors.at(name);
    cache.poison();
    cache.keep_only(pages);
    const int64_t width = cache.elements() / sizes.at("num_pages");
    for (const int64_t page : pages) {
      for (int64_t i = 0; i < width; ++i) cache.set(page * width + i, random.normal());
    }
  }
}

std::string object_to_sizes(const Sizes& sizes) {
  const int64_t tokens = sizes.at("num_kv_indices");
  const int64_t pages = sizes.at("num_pages");
  if (tokens <= pages) return {};
  return format_text("num_kv_indices must be at most num_pages ({}), got {}", pages, tokens);
}

std::vector<Expected> expect(const Views& tensors, Random /*random*/) {
  reference::AttentionResult result = reference::mla_decode(mla_decode_arguments(tensors));
  return {Expected::whole(std::move(result.output)), Expected::whole(std::move(result.lse))};
}

double reference_bytes(const Sizes& s) {
  return 140e3 * size(s, "batch_size") + 200 * size(s, "num_kv_indices");
}

BoundCall bind(const Views& tensors) {
  return bind_call(mla_decode_arguments(tensors), mla_decode, mla_decode_workspace_size);
}

double flops(const Sizes& s) { return 34816 * size(s, "num_kv_indices"); }

double unread_bytes(const Sizes& s) {
  return 1152 * (size(s, "num_pages") - size(s, "num_kv_indices"));
}

std::vector<Case> cases() {
  return {{{1, 989669, 8}, 54.43, 0.00575},        {{1, 989669, 108}, 69.57, 0.02078},
          {{1, 989669, 208}, 89.06, 0.0358},       {{1, 989669, 308}, 110.94, 0.05083},
          {{1, 989669, 408}, 127.9, 0.06585},      {{1, 989669, 508}, 150.59, 0.08087},
          {{1, 989669, 608}, 165.22, 0.0959},      {{1, 989669, 708}, 189.38, 0.11092},
          {{1, 989669, 808}, 204.99, 0.12595},     {{1, 989669, 2708}, 632.67, 0.41142},
          {{1, 989669, 1908}, 424.69, 0.29122},    {{1, 989669, 1008}, 240.26, 0.156},
          {{1, 989669, 2408}, 524.77, 0.36634},    {{1, 989669, 1108}, 270.91, 0.17102},
          {{1, 989669, 1208}, 281.3, 0.18605},     {{16, 989669, 2757}, 302.8, 0.48702},
          {{16, 989669, 1857}, 252.22, 0.35179},   {{16, 989669, 3557}, 303.89, 0.60721},
          {{16, 989669, 4357}, 304.43, 0.72741},   {{16, 989669, 7257}, 254.94, 1.16312},
          {{16, 989669, 8057}, 269.06, 1.28332},   {{16, 989669, 5057}, 263.33, 0.83258},
          {{16, 989669, 9657}, 349.04, 1.52372},   {{16, 989669, 5857}, 261.33, 0.95278},
          {{16, 989669, 10857}, 348.35, 1.70401},  {{16, 989669, 6657}, 268.62, 1.07298},
          {{16, 989669, 12857}, 355.02, 2.00451},  {{16, 989669, 457}, 254.99, 0.14145},
          {{16, 989669, 14857}, 370.9, 2.305},     {{16, 989669, 17257}, 377.95, 2.66559},
          {{16, 989669, 8857}, 307.78, 1.40352},   {{64, 989669, 27545}, 748.05, 4.42968},
          {{64, 989669, 30745}, 747.18, 4.91047},  {{64, 989669, 33945}, 817.92, 5.39126},
          {{64, 989669, 37145}, 816.03, 5.87205},  {{64, 989669, 40345}, 821.25, 6.35284},
          {{64, 989669, 44845}, 1036.64, 7.02895}, {{64, 989669, 48045}, 1040.53, 7.50974},
          {{64, 989669, 51245}, 1055.98, 7.99053}, {{64, 989669, 54445}, 1062.22, 8.47131},
          {{64, 989669, 57645}, 1066.3, 8.9521},   {{64, 989669, 75145}, 2642.18, 11.58142},
          {{64, 989669, 9945}, 709.06, 1.78535},   {{64, 989669, 62345}, 2568.59, 9.65826},
          {{64, 989669, 16345}, 724.08, 2.74692},  {{64, 989669, 22745}, 734.96, 3.7085},
          {{64, 989669, 68745}, 2625.58, 10.61984}};
}

}  // namespace

Problem mla_decode_problem() {
  constexpr DType kType = DType::bfloat16;
  return {.name = "mla_decode",
          .benchmark_name = "018_mla_paged_decode_h16_ckv512_kpe64_ps1",
          .axes = {{"batch_size"}, {"num_pages"}, {"num_kv_indices", 0}},
          .constants = {{"heads", 16}, {"page_size", 1}, {"latent", 512}, {"rotary", 64}},
          .inputs = {{"q_nope", kType, {"batch_size", "heads", "latent"}},
                     {"q_pe", kType, {"batch_size", "heads", "rotary"}},
                     {"ckv_cache", kType, {"num_pages", "page_size", "latent"}, nullptr},
                     {"kpe_cache", kType, {"num_pages", "page_size", "rotary"}, nullptr},
                     {"kv_indptr", DType::int32, {Dimension("batch_size", 1, 1)}, nullptr},
                     {"kv_indices", DType::int32, {"num_kv_indices"}, nullptr},
                     {"sm_scale", DType::float32, {}, constant(0.1352337747812271)}},
          .outputs = {{"output", kType, {"batch_size", "heads", "latent"}},
                      {"lse", DType::float32, {"batch_size", "heads"}}},
          .tolerance = {.atol = 1e-2, .rtol = 1e-2, .l2 = 1e-2},
          .operands = Operands::bfloat16,
          .cases = cases(),
          .quick_cases = {5, 19, 33},
          .bind = bind,
          .reference = expect,
          .reference_bytes = reference_bytes,
          .flops = flops,
          .objection = object_to_sizes,
          .finish_inputs = draw_pages,
          .unread_bytes = unread_bytes};
}

}  // namespace solkern::eval

// MLA decode on the CPU. The batch's tokens are divided into splits (plan.h), and a task attends
// over one split (attend.h). The partial results of a sequence that lies in several splits are
// merged afterwards, in a fixed order.
#include <numbers>

#include "cpu/merge.h"
#include "cpu/parallel.h"
#include "ops/mla_decode/cpu/attend.h"
#include "ops/mla_decode/cpu/plan.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

template <class Format>
class MlaDecode {
 public:
  MlaDecode(Arena& arena, int threads, const MlaDecodeParams& params)
      : p_(params),
        threads_(threads_for(params, threads)),
        plan_(arena, threads_, params),
        attention_(arena, threads_, params),
        whole_(arena, threads_, params.rows()),
        partials_(arena, 2 * plan_.max_splits(), params.rows()) {}

  void run() {
    plan_.divide();
    parallel_for(threads_, plan_.splits(),
                 [&](int thread, int64_t split) { attend(thread, split); });
    int64_t partials = 0;
    for (int64_t split = 0; split < plan_.splits(); ++split) {
      partials += plan_.split_sequence_starting_in(split).splits;
    }
    if (partials == 0) return;
    parallel_for(threads_, p_.rows(), [&](int, int64_t row) {
      for (int64_t split = 0; split < plan_.splits(); ++split) {
        const MlaPlan::SplitSequence sequence = plan_.split_sequence_starting_in(split);
        if (sequence.splits > 0) merge(sequence, row);
      }
    });
  }

 private:
  static int threads_for(const MlaDecodeParams& p, int threads) {
    const double cached =
        product_of(p.args.kv_indices.elements(), p.page_size, p.latent + p.rotary);
    return threads_for_work(threads, product_of(2, cached, p.rows()),
                            cached + product_of(2, p.args.q_nope.elements()));
  }

  // A split has at most two partial results: one for a sequence that began in an earlier split, and
  // one for a sequence that begins here and goes on in a later split.
  MlaResult partial(int64_t split, bool begins_here) const {
    return partials_[2 * split + (begins_here ? 1 : 0)];
  }

  void attend(int thread, int64_t split) const {
    MlaAttention<Format> attention = attention_[thread];
    TokenPrefetcher prefetcher(p_, plan_, split);
    for (int64_t item = plan_.first_item(split); plan_.touches(split, item); ++item) {
      const Segment segment = plan_.segment(split, item);
      const MlaResult result =
          segment.is_whole ? whole_[thread] : partial(split, segment.begin == 0);
      attention.attend(segment, prefetcher, result);
      if (!segment.is_whole) continue;
      for (int64_t token = 0; token < p_.query_tokens; ++token) {
        store_rows(result.output + token * p_.heads * kMlaOutputStride, kMlaOutputStride, p_.heads,
                   p_.latent, matrix_of(p_.output, {item, token, kRow, kColumn}));
      }
      for (int64_t row = 0; row < p_.rows(); ++row) store_lse(item, row, result.lse[row]);
    }
  }

  void merge(const MlaPlan::SplitSequence& sequence, int64_t row) const {
    const auto result_of = [&](int64_t i) {
      const MlaResult result = partial(sequence.first_split + i, i == 0);
      return PartialAttention{matrix_of(result.output + row * kMlaOutputStride, 0),
                              result.lse[row]};
    };
    const Matrix output =
        matrix_of(p_.output, {sequence.item, row / p_.heads, row % p_.heads, kColumn});
    store_lse(sequence.item, row,
              merge_partial_attention(sequence.splits, result_of, 1.0F, p_.latent, output));
  }

  void store_lse(int64_t item, int64_t row, float in_base_two) const {
    if (!p_.lse) return;
    float_at(p_.lse, {item, row / p_.heads, row % p_.heads}) =
        p_.args.lse_base == LseBase::two ? in_base_two : in_base_two * std::numbers::ln2_v<float>;
  }

  const MlaDecodeParams& p_;
  int threads_;
  MlaPlan plan_;
  Replicas<MlaAttention<Format>, MlaDecodeParams> attention_;
  Replicas<MlaResult, int64_t> whole_;
  Replicas<MlaResult, int64_t> partials_;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
size_t mla_decode_cpu<Isa::SOLKERN_ISA>(const Call& call, const MlaDecodeParams& params) {
  using namespace cpu::HWY_NAMESPACE;
  const MlaDecodeArgs& args = params.args;
  if constexpr (Bfloat16::kDepth == 2) {
    if (args.q_nope.dtype() == DType::bfloat16) return call.launch<MlaDecode<Bfloat16>>(params);
  } else {
    const bool has_plain_rows =
        args.ckv_cache.strides()[2] == 1 && args.kpe_cache.strides()[2] == 1;
    if (args.ckv_cache.dtype() == DType::bfloat16 && has_plain_rows)
      return call.launch<MlaDecode<WidenedBfloat16>>(params);
  }
  return call.launch<MlaDecode<Float32>>(params);
}

}  // namespace solkern

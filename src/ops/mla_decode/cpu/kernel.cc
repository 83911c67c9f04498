// MLA decode on the CPU. Tokens are divided into parts (cpu_plan.h), and a task attends over
// one part (cpu_attend.h). Sequences that a boundary cut are merged afterwards, in a fixed order.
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
        threads_(threads),
        plan_(arena, threads, params),
        attention_(arena, threads, params),
        whole_(arena, threads, params.heads),
        pieces_(arena, 2 * plan_.most_parts(), params.heads) {}

  void run() {
    plan_.divide();
    parallel_for(threads_, plan_.parts(), [&](int thread, int64_t part) { attend(thread, part); });
    int64_t pieces = 0;
    for (int64_t part = 0; part < plan_.parts(); ++part) {
      pieces += plan_.split_starting_in(part).parts;
    }
    if (pieces == 0) return;
    parallel_for(threads_, p_.heads, [&](int, int64_t head) {
      for (int64_t part = 0; part < plan_.parts(); ++part) {
        const MlaPlan::Split split = plan_.split_starting_in(part);
        if (split.parts > 0) merge(split, head);
      }
    });
  }

 private:
  // A part holds at most two pieces: one that began in an earlier part, and one that begins here.
  MlaResult piece(int64_t part, bool begins_here) const {
    return pieces_[2 * part + (begins_here ? 1 : 0)];
  }

  void attend(int thread, int64_t part) const {
    MlaAttention<Format> attention = attention_[thread];
    TokenStream stream(p_, plan_, part);
    for (int64_t item = plan_.first_item(part); plan_.touches(part, item); ++item) {
      const Segment segment = plan_.segment(part, item);
      const MlaResult result = segment.is_whole ? whole_[thread] : piece(part, segment.begin == 0);
      attention.attend(segment, stream, result);
      if (!segment.is_whole) continue;
      store_rows(result.output, kMlaOutputStride, p_.heads, kLatent,
                 matrix_of(p_.args.output, {item, kRow, kColumn}));
      for (int64_t head = 0; head < p_.heads; ++head) store_lse(item, head, result.lse[head]);
    }
  }

  void merge(const MlaPlan::Split& split, int64_t head) const {
    const auto part = [&](int64_t i) {
      const MlaResult result = piece(split.first_part + i, i == 0);
      return PartialAttention{matrix_of(result.output + head * kMlaOutputStride, 0),
                              result.lse[head]};
    };
    const Matrix output = matrix_of(p_.args.output, {split.item, head, kColumn});
    store_lse(split.item, head, merge_partial_attention(split.parts, part, 1.0F, kLatent, output));
  }

  void store_lse(int64_t item, int64_t head, float in_base_two) const {
    if (!p_.args.lse) return;
    float_at(p_.args.lse, {item, head}) =
        p_.args.lse_base == LseBase::two ? in_base_two : in_base_two * std::numbers::ln2_v<float>;
  }

  const MlaDecodeParams& p_;
  int threads_;
  MlaPlan plan_;
  Replicas<MlaAttention<Format>, MlaDecodeParams> attention_;
  Replicas<MlaResult, int64_t> whole_;
  Replicas<MlaResult, int64_t> pieces_;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
size_t mla_decode_cpu<Isa::SOLKERN_ISA>(const Call& call, const MlaDecodeParams& params) {
  using namespace cpu::HWY_NAMESPACE;
  const MlaDecodeArgs& args = params.args;
  if (args.q_nope.dtype() != DType::bfloat16) return call.launch<MlaDecode<Float32>>(params);
  const bool has_plain_rows = args.ckv_cache.strides()[2] == 1 && args.kpe_cache.strides()[2] == 1;
  using InPlace = std::conditional_t<Bfloat16::kDepth == 1, WidenedBfloat16, Bfloat16>;
  if (has_plain_rows) return call.launch<MlaDecode<InPlace>>(params);
  return call.launch<MlaDecode<Bfloat16>>(params);
}

}  // namespace solkern

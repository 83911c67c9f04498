// Merging partial attention on the CPU. A task is one head of one sequence.
#include "cpu/merge.h"
#include "cpu/parallel.h"
#include "ops/merge_attention/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

void merge_head(const MergeAttentionArgs& args, int64_t item, int64_t head) {
  const auto part = [&](int64_t i) {
    return PartialAttention{matrix_of(args.outputs, {i, item, head, kColumn}),
                            float_at(args.lses, {i, item, head})};
  };
  const float lse = merge_partial_attention(
      args.outputs.shape()[0], part, args.lse_base == LseBase::two ? 1.0F : kLog2E,
      last_size(args.output), matrix_of(args.output, {item, head, kColumn}));
  if (args.lse) float_at(args.lse, {item, head}) = lse;
}

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
void merge_attention_cpu<Isa::SOLKERN_ISA>(int threads, const MergeAttentionArgs& args) {
  const int64_t heads = args.output.shape()[1];
  const double elements = cpu::product_of(args.outputs.elements());
  cpu::parallel_for(
      cpu::threads_for_work(threads, elements, elements), row_count(args.output),
      [&](int, int64_t task) { cpu::HWY_NAMESPACE::merge_head(args, task / heads, task % heads); });
}

}  // namespace solkern

// Stands in for the CUDA back end in a build without it. No context can then be on a card, so only
// open_gpu is ever reached.
#include "core/fail.h"
#include "cuda/gpu.h"
#include "ops/gated_delta_rule/params.h"
#include "ops/gated_mlp/params.h"
#include "ops/merge_attention/params.h"
#include "ops/mla_decode/params.h"
#include "ops/pack_weight/params.h"
#include "ops/ssd_diagonal/params.h"
#include "ops/ssd_scan/params.h"
#include "ops/ssd_step/params.h"
#include "ops/transformer_block/params.h"

namespace solkern {
namespace {

[[noreturn]] void absent(int index = 0) {
  fail_system("cannot use cuda:{}: this build of solkern has no CUDA back end", index);
}

}  // namespace

std::shared_ptr<cuda::Gpu> cuda::open_gpu(int index, void* /*stream*/) { absent(index); }

size_t gated_delta_rule_cuda(const Call&, const GatedDeltaRuleParams&) { absent(); }
size_t gated_mlp_cuda(const Call&, const GatedMlpParams&) { absent(); }
void merge_attention_cuda(const Call&, const MergeAttentionArgs&) { absent(); }
size_t mla_decode_cuda(const Call&, const MlaDecodeParams&) { absent(); }
std::shared_ptr<std::byte> pack_weight_cuda(const Call&, const Tensor&) { absent(); }
size_t ssd_diagonal_cuda(const Call&, const SsdDiagonalParams&) { absent(); }
size_t ssd_scan_cuda(const Call&, const SsdScanParams&) { absent(); }
void ssd_step_cuda(const Call&, const SsdStepParams&) { absent(); }
size_t transformer_block_cuda(const Call&, const TransformerBlockParams&) { absent(); }

}  // namespace solkern

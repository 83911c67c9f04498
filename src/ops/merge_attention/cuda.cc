#include "cuda/pass.h"
#include "ops/merge_attention/cuda_kernel.h"
#include "ops/merge_attention/params.h"

namespace solkern {

void merge_attention_cuda(const Call& call, const MergeAttentionArgs& args) {
  const Extents& shape = args.outputs.shape();
  cuda::Pass::run(call, [&](cuda::Pass& pass) {
    pass.launch(cuda::merge_attention_kernel(), shape[1] * shape[2],
                {.outputs = args.outputs,
                 .lses = args.lses,
                 .output = args.output,
                 .lse = args.lse,
                 .parts = shape[0],
                 .heads = shape[2],
                 .columns = shape[3],
                 .bits = args.lse_base == LseBase::two ? 1 : cuda::kLog2E});
  });
}

}  // namespace solkern

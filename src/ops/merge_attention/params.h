#pragma once

#include "core/call.h"
#include "solkern/mla_decode.h"

namespace solkern {

template <Isa kIsa>
void merge_attention_cpu(int threads, const MergeAttentionArgs& args);

}  // namespace solkern

// What the files of tcgen05's instructions share.
#pragma once

#include "execution/block.h"
#include "instructions/decoder.h"

namespace ptxsim {

inline int take_blocks(Decoder& decoder) {
  return decoder.require({"cta_group::1", "cta_group::2"}) == "cta_group::2" ? 2 : 1;
}

// The race detector's number for a column of this lane's band.
inline int64_t watched(Block& block, int64_t lane, int64_t column) {
  return block.watched(block.grid().tensor_memory_offset() +
                       (lane / kBandLanes * kTensorColumns + column) * kWatchedColumnBytes);
}

Execute multiply_into_tensor_memory(Decoder& decoder);
Execute commit_tensor_memory_products(Decoder& decoder);

}  // namespace ptxsim

#pragma once

#include "problems/adapters/adapter.h"
#include "solkern/mla_decode.h"

namespace solkern::eval {

inline MlaDecodeArgs mla_decode_arguments(const Views& tensors) {
  return {.q_nope = tensors.at("q_nope"),
          .q_pe = tensors.at("q_pe"),
          .ckv_cache = tensors.at("ckv_cache"),
          .kpe_cache = tensors.at("kpe_cache"),
          .kv_indptr = tensors.at("kv_indptr"),
          .kv_indices = tensors.at("kv_indices"),
          .sm_scale = scalar(tensors, "sm_scale"),
          .output = tensors.at("output"),
          .lse = tensors.at("lse")};
}

}  // namespace solkern::eval

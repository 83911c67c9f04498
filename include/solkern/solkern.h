#pragma once

#include "solkern/causal_conv1d.h"
#include "solkern/context.h"
#include "solkern/error.h"
#include "solkern/gated_delta_rule.h"
#include "solkern/gated_mlp.h"
#include "solkern/linear.h"
#include "solkern/mla_decode.h"
#include "solkern/ssd_diagonal.h"
#include "solkern/ssd_scan.h"
#include "solkern/state_pool.h"
#include "solkern/tensor.h"
#include "solkern/transformer_block.h"

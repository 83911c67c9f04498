#pragma once

#include "reference/array.h"
#include "solkern/linear.h"

namespace solkern::reference {

Array linear(const Array& x, const Linear& layer);

// down(activation(gate(x)) ∘ up(x))
Array feed_forward(const Array& x, const Linear& gate, const Linear& up, const Linear& down,
                   Activation activation);

}  // namespace solkern::reference

// An adapter makes a public op's arguments from a problem's tensors. The command and the exported
// solutions share them, so they depend on nothing but the library.
#pragma once

#include <map>
#include <string>

#include "solkern/tensor.h"

namespace solkern::bench {

using Views = std::map<std::string, MutableTensor, std::less<>>;

// Scalars are always on the host.
float scalar(const Views& tensors, const std::string& name);

}  // namespace solkern::bench

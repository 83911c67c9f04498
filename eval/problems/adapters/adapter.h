// An adapter makes a public op's arguments from a problem's tensors. The command and the exported
// solutions share them, so they depend on nothing but the library.
#pragma once

#include <string>

#include "io/named_views.h"

namespace solkern::eval {

// Scalars are always on the host.
float scalar(const Views& tensors, const std::string& name);

}  // namespace solkern::eval

#pragma once

#include <map>
#include <string>

#include "solkern/tensor.h"

namespace solkern::eval {

using Views = std::map<std::string, MutableTensor, std::less<>>;

}  // namespace solkern::eval

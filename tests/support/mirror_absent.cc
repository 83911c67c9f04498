#include "support/mirror.h"

namespace solkern::test {

std::unique_ptr<Mirror> Mirror::make(Context&, std::span<const Allocation>) { std::terminate(); }

}  // namespace solkern::test

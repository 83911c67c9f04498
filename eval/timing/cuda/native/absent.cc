// Linked in place of products.cu when the build is for neither of its architectures.
#include "timing/cuda/probes.h"

namespace solkern::eval {

double queue_native_products(const cuda::Gpu& /*gpu*/, int /*rounds*/, void* /*sink*/) { return 0; }

}  // namespace solkern::eval

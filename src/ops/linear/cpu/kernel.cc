// A linear layer on the CPU:  output = x·weightᵀ + bias.
#include "cpu/arithmetic.h"
#include "cpu/linear.h"
#include "cpu/parallel.h"
#include "ops/linear/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

class LinearLayer {
 public:
  LinearLayer(Arena& arena, int threads, const LinearParams& params)
      : p_(params),
        micro_batch_(even_share(params.tokens, kMaxMicroBatchRows)),
        engine_(arena,
                threads_for_work(threads, product_of(params.tokens, params.inputs, params.outputs),
                                 product_of(params.inputs, params.outputs)),
                arithmetic(), params.inputs, params.args.x.dtype()),
        x_(arena, arithmetic(), micro_batch_, params.inputs) {}

  void run() {
    const LinearArgs& args = p_.args;
    for (int64_t first = 0; first < p_.tokens; first += micro_batch_) {
      engine_.load(x_, args.x, first, std::min(micro_batch_, p_.tokens - first));
      engine_.multiply(x_, {&args.layer},
                       [&](const OutputTile& sums) { sums.store_to(args.output, first); });
    }
  }

 private:
  Arithmetic arithmetic() const {
    return linear_arithmetic(kIsa, p_.args.x.dtype(), p_.args.precision);
  }

  const LinearParams& p_;
  int64_t micro_batch_;
  LinearEngine engine_;
  Activations x_;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
size_t linear_cpu<Isa::SOLKERN_ISA>(const Call& call, const LinearParams& params) {
  return call.launch<cpu::HWY_NAMESPACE::LinearLayer>(params);
}

}  // namespace solkern

// The gated MLP on the CPU:  output = down(activation(gate(x)) ∘ up(x)).
#include "cpu/arithmetic.h"
#include "cpu/feed_forward.h"
#include "cpu/parallel.h"
#include "ops/gated_mlp/params.h"

HWY_BEFORE_NAMESPACE();
namespace solkern::cpu::HWY_NAMESPACE {
namespace {

class GatedMlp {
 public:
  GatedMlp(Arena& arena, int threads, const GatedMlpParams& params)
      : GatedMlp(arena, threads_for(params, threads), params,
                 linear_arithmetic(kIsa, params.args.x.dtype(), params.args.precision)) {}

  void run() {
    const GatedMlpArgs& args = p_.args;
    for (int64_t first = 0; first < p_.tokens; first += micro_batch_) {
      engine_.load(x_, args.x, first, std::min(micro_batch_, p_.tokens - first));
      gate_and_up(engine_, x_, args.gate, args.up, args.activation, hidden_);
      engine_.multiply(hidden_, {&args.down},
                       [&](const OutputTile& sums) { sums.store_to(args.output, first); });
    }
  }

 private:
  static int threads_for(const GatedMlpParams& p, int threads) {
    const double weights = product_of(p.hidden, 2 * p.width + output_width(p.args.down));
    return threads_for_work(threads, product_of(p.tokens, weights), weights);
  }

  GatedMlp(Arena& arena, int threads, const GatedMlpParams& params, Arithmetic arithmetic)
      : p_(params),
        micro_batch_(even_share(params.tokens, kMaxMicroBatchRows)),
        engine_(arena, threads, arithmetic, std::max(params.width, params.hidden)),
        x_(arena, arithmetic, micro_batch_, params.width),
        hidden_(arena, arithmetic, micro_batch_, params.hidden) {}

  const GatedMlpParams& p_;
  int64_t micro_batch_;
  LinearEngine engine_;
  Activations x_;
  Activations hidden_;
};

}  // namespace
}  // namespace solkern::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace solkern {

template <>
size_t gated_mlp_cpu<Isa::SOLKERN_ISA>(const Call& call, const GatedMlpParams& params) {
  return call.launch<cpu::HWY_NAMESPACE::GatedMlp>(params);
}

}  // namespace solkern

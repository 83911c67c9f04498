#include "core/linear_checks.h"

namespace solkern {
namespace {

const char* to_string(Precision precision) {
  return precision == Precision::high ? "high" : "highest";
}

}  // namespace

Precision checked_precision(const Checker& check, DType dtype, std::optional<Precision> precision) {
  if (!check.is_on_cuda() || dtype != DType::float32) return effective_precision(dtype, precision);
  if (precision == Precision::highest) {
    check.fail("precision must be high or unset for float32 on CUDA, got highest");
  }
  return Precision::high;
}

void check_count(const Checker& check, const ArgumentName& name, int64_t count) {
  if (check.is_on_cuda()) check.range(name, count, 0, int64_t{1} << 30);
}

void check_weight_sizes(const Checker& check, const ArgumentName& name, const Extents& shape) {
  if (shape[0] < 1 || shape[1] < 1) {
    check.fail("{} must not be empty, got shape {}", name.text(), to_string(shape));
  }
  check_count(check, {&name, "shape's larger size"}, std::max(shape[0], shape[1]));
}

int64_t LinearChecker::layer(const ArgumentName& name, const Linear& linear, int64_t outputs,
                             int64_t inputs) const {
  const ArgumentName weight(&name, "weight");
  if (const auto* tensor = std::get_if<Tensor>(&linear.weight)) {
    check_.input(weight, *tensor, dtype_, {outputs, inputs});
  } else {
    const PackedWeight::State* packed = packed_state(linear);
    if (packed == nullptr) check_.fail("{} must be given, got a moved-from one", weight.text());
    check_.dtype(weight, packed->dtype, dtype_);
    check_.shape(weight, packed->shape, {outputs, inputs});
    const Context& context = check_.context();
    if (packed->device != context.device()) {
      check_.fail("{} must be packed on {}, got {}", weight.text(), to_string(context.device()),
                  to_string(packed->device));
    }
    if (packed->instruction_set != context.instruction_set() || packed->precision != precision_) {
      check_.fail("{} must be packed for {} at precision {}, got {} at precision {}", weight.text(),
                  context.instruction_set(), to_string(precision_), packed->instruction_set,
                  to_string(packed->precision));
    }
  }
  check_weight_sizes(check_, weight, weight_shape(linear));
  check_.optional_input({&name, "bias"}, linear.bias, kFloats, {output_width(linear)});
  return output_width(linear);
}

}  // namespace solkern

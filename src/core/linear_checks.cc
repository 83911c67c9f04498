#include "core/linear_checks.h"

namespace solkern {
namespace {

const char* to_string(Precision precision) {
  return precision == Precision::high ? "high" : "highest";
}

}  // namespace

void check_weight_sizes(const Checker& check, const ArgumentName& name, const Extents& shape) {
  if (shape[0] < 1 || shape[1] < 1) {
    check.fail("{} must not be empty, got shape {}", name.text(), to_string(shape));
  }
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
    if (packed->isa != isa_ || packed->precision != precision_) {
      check_.fail("{} must be packed for {} at precision {}, got {} at precision {}", weight.text(),
                  to_string(isa_), to_string(precision_), to_string(packed->isa),
                  to_string(packed->precision));
    }
  }
  check_weight_sizes(check_, weight, weight_shape(linear));
  check_.optional_input({&name, "bias"}, linear.bias, kFloats, {output_width(linear)});
  return output_width(linear);
}

}  // namespace solkern

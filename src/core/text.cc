#include "core/text.h"

#include <fmt/format.h>

namespace solkern {

std::string format_erased(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

std::string_view to_string(DType dtype) {
  switch (dtype) {
    case DType::float32: return "float32";
    case DType::float16: return "float16";
    case DType::bfloat16: return "bfloat16";
    case DType::int32: return "int32";
    case DType::int64: return "int64";
  }
  return "an unknown dtype";
}

std::string to_string(Device device) {
  return device.kind == DeviceKind::cpu ? "cpu" : format_text("cuda:{}", device.index);
}

std::string to_string(const Extents& extents) { return format_text("[{}]", join(extents)); }

}  // namespace solkern

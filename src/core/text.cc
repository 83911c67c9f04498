#include "core/text.h"

#include <fmt/format.h>

#include "core/dtype.h"

namespace solkern {

std::string format_erased(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

std::string_view to_string(DType dtype) {
  const std::string_view name = traits_of(dtype).name;
  return name.empty() ? "an unknown dtype" : name;
}

std::string to_string(Device device) {
  return device.kind == DeviceKind::cpu ? "cpu" : format_text("cuda:{}", device.index);
}

std::string to_string(const Extents& extents) { return format_text("[{}]", join(extents)); }

}  // namespace solkern

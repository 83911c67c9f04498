#include "parser/syntax.h"

#include "checks/report.h"

namespace ptxsim {

std::optional<Type> Type::named(std::string_view name) {
  static const std::map<std::string, Type, std::less<>> types = [] {
    std::map<std::string, Type, std::less<>> all = {
        {"pred", {predicate, 1}},         {"f16", {ieee_float, 16}},
        {"f16x2", {ieee_float, 16, 2}},   {"bf16", {brain_float, 16}},
        {"bf16x2", {brain_float, 16, 2}}, {"f32", {ieee_float, 32}},
        {"f64", {ieee_float, 64}},        {"b128", {bits, 128}}};
    for (const int size : {8, 16, 32, 64}) {
      all[text("b{}", size)] = {bits, size};
      all[text("u{}", size)] = {unsigned_integer, size};
      all[text("s{}", size)] = {signed_integer, size};
    }
    return all;
  }();
  const auto found = types.find(name);
  return found != types.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Space> space_named(std::string_view name) {
  if (name == "global") return Space::global;
  if (name == "shared" || name == "shared::cta") return Space::shared;
  if (name == "shared::cluster") return Space::cluster;
  if (name == "local") return Space::local;
  if (name == "param") return Space::param;
  if (name == "const") return Space::constant;
  return std::nullopt;
}

std::string Module::describe(SourceLine line) const {
  const auto file = files.find(line.file);
  return file != files.end() ? text("{}:{}", file->second, line.line)
                             : "an unknown line (compile with -lineinfo)";
}

}  // namespace ptxsim

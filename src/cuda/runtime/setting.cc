#include "cuda/runtime/setting.h"

#include <algorithm>

#include "core/fail.h"

namespace solkern::cuda {
namespace {

std::vector<const Setting*>& registered_settings() {
  static std::vector<const Setting*> settings;
  return settings;
}

}  // namespace

Setting::Setting(std::string_view name, std::initializer_list<std::string_view> options, Bits bits)
    : name_(name), options_(options), bits_(bits), id_(all().size()) {
  if (find(name) != nullptr) fail_system("the kernel setting {} is defined twice", name);
  if (id_ >= kMostSettings) fail_system("there are more than {} kernel settings", kMostSettings);
  std::vector<const Setting*>& settings = registered_settings();
  const auto is_later = [&](const Setting* other) { return other->name() > name; };
  settings.insert(std::find_if(settings.begin(), settings.end(), is_later), this);
}

const std::vector<const Setting*>& Setting::all() { return registered_settings(); }

const Setting* Setting::find(std::string_view name) {
  for (const Setting* setting : all()) {
    if (setting->name() == name) return setting;
  }
  return nullptr;
}

size_t Setting::add_option(std::string_view option) {
  if (std::count(options_.begin(), options_.end(), option) == 0) options_.push_back(option);
  return index_of(option);
}

size_t Setting::index_of(std::string_view option) const {
  const auto found = std::find(options_.begin(), options_.end(), option);
  if (found == options_.end()) {
    fail_argument("{} must be one of {}, got {:?}", name_, join(options_), option);
  }
  return found - options_.begin();
}

}  // namespace solkern::cuda

#include "cuda/runtime/tuning.h"

#include <algorithm>
#include <sstream>

#include "core/fail.h"

namespace solkern::cuda {

void Tuning::force(std::string_view settings) {
  std::string text(settings);
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const size_t equals = std::min(word.find('='), word.size());
    const Setting* setting = Setting::find(word.substr(0, equals));
    if (setting == nullptr) {
      std::vector<std::string_view> known;
      for (const Setting* any : Setting::all()) known.push_back(any->name());
      fail_argument("unknown kernel setting {:?}; the settings are {}", word.substr(0, equals),
                    join(known));
    }
    forced_.at(setting->id()) = setting->index_of(word.substr(std::min(equals + 1, word.size())));
  }
}

void Tuning::start_call(std::string_view op, const CallShape& shape) {
  op_ = op;
  shape_ = shape;
}

size_t Tuning::choose(const Setting& setting, size_t preferred, Options usable) {
  const std::optional<size_t> forced = forced_.at(setting.id());
  const size_t option = forced && usable[*forced] ? *forced : preferred;
  Choice& choice = choices_.at(setting.id());
  choice.chosen.set(option);
  choice.usable |= usable;
  return option;
}

std::string Tuning::describe() const {
  std::vector<std::string> settings;
  for (const Setting* setting : Setting::all()) {
    std::vector<std::string_view> chosen;
    for (size_t option = 0; option < setting->options().size(); ++option) {
      if (choices_.at(setting->id()).chosen[option]) chosen.push_back(setting->options()[option]);
    }
    if (!chosen.empty())
      settings.push_back(format_text("{}={}", setting->name(), join(chosen, "+")));
  }
  return join(settings, ",");
}

std::vector<std::string> Tuning::alternatives() const {
  std::vector<std::string> settings;
  for (const Setting* setting : Setting::all()) {
    for (size_t option = 0; option < setting->options().size(); ++option) {
      if (choices_.at(setting->id()).usable[option])
        settings.push_back(format_text("{}={}", setting->name(), setting->options()[option]));
    }
  }
  return settings;
}

}  // namespace solkern::cuda

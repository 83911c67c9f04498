#include "cuda/tuning.h"

#include <algorithm>
#include <span>
#include <sstream>

#include "core/fail.h"

namespace solkern::cuda {
namespace {

using namespace std::string_view_literals;

struct KnobNames {
  std::string_view name;
  std::span<const std::string_view> options;  // In the order of the kernel's own table.
};

constexpr std::array kDeltaColumnNames = {"32"sv, "64"sv, "128"sv};
constexpr std::array kSsdPanelNames = {"1"sv, "2"sv, "4"sv, "8"sv};
constexpr std::array kMlaTileNames = {"32x2"sv, "16x3"sv};
constexpr std::array kMlaBlockNames = {"1"sv, "2"sv, "3"sv};
constexpr std::array kMlaMergeNames = {"launch"sv, "cluster"sv};
constexpr std::array kGemmTileNames = {"64x64"sv,    "128x128"sv,  "128x256"sv, "wgmma128"sv,
                                       "wgmma256"sv, "tcgen128"sv, "tcgen256"sv};
constexpr std::array kSplitNames = {"1"sv, "2"sv, "3"sv, "4"sv, "6"sv, "8"sv, "16"sv};
constexpr std::array kAttentionKeyNames = {"64"sv, "80"sv};
constexpr std::array kOffOrOn = {"off"sv, "on"sv};

constexpr std::array<KnobNames, kKnobs> kNames = {{{"delta_columns", kDeltaColumnNames},
                                                   {"ssd_panels", kSsdPanelNames},
                                                   {"mla_tile", kMlaTileNames},
                                                   {"mla_blocks", kMlaBlockNames},
                                                   {"mla_merge", kMlaMergeNames},
                                                   {"projection_tile", kGemmTileNames},
                                                   {"gated_tile", kGemmTileNames},
                                                   {"residual_tile", kGemmTileNames},
                                                   {"residual_splits", kSplitNames},
                                                   {"attention_keys", kAttentionKeyNames},
                                                   {"late_conversion", kOffOrOn},
                                                   {"dependent_launch", kOffOrOn}}};

size_t find_knob(std::string_view name) {
  std::vector<std::string_view> known;
  for (const KnobNames& knob : kNames) {
    if (knob.name == name) return known.size();
    known.push_back(knob.name);
  }
  fail_argument("unknown kernel setting {:?}; the settings are {}", name, join(known));
}

}  // namespace

void Tuning::force(std::string_view settings) {
  std::string text(settings);
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const size_t equals = std::min(word.find('='), word.size());
    const size_t knob = find_knob(word.substr(0, equals));
    const std::string option = word.substr(std::min(equals + 1, word.size()));
    const auto [name, options] = kNames.at(knob);
    const auto found = std::find(options.begin(), options.end(), option);
    if (found == options.end()) {
      fail_argument("{} must be one of {}, got {:?}", name, join(options), option);
    }
    forced_.at(knob) = found - options.begin();
  }
}

size_t Tuning::choose(Knob knob, size_t preferred, Options usable) {
  const std::optional<size_t> forced = forced_.at(static_cast<size_t>(knob));
  const size_t option = forced && usable[*forced] ? *forced : preferred;
  Choice& choice = choices_.at(static_cast<size_t>(knob));
  choice.chosen.set(option);
  choice.usable |= usable;
  return option;
}

std::string Tuning::describe() const {
  std::vector<std::string> settings;
  for (size_t knob = 0; knob < kKnobs; ++knob) {
    std::vector<std::string_view> chosen;
    for (size_t option = 0; option < kNames.at(knob).options.size(); ++option) {
      if (choices_.at(knob).chosen[option]) chosen.push_back(kNames.at(knob).options[option]);
    }
    if (chosen.empty()) continue;
    settings.push_back(format_text("{}={}", kNames.at(knob).name, join(chosen, "+")));
  }
  return join(settings, ",");
}

std::vector<std::string> Tuning::alternatives() const {
  std::vector<std::string> settings;
  for (size_t knob = 0; knob < kKnobs; ++knob) {
    const auto [name, options] = kNames.at(knob);
    for (size_t option = 0; option < options.size(); ++option) {
      if (choices_.at(knob).usable[option])
        settings.push_back(format_text("{}={}", name, options[option]));
    }
  }
  return settings;
}

}  // namespace solkern::cuda

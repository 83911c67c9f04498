// The choices of kernel configuration that are guesses, so that they can be printed and forced.
#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace solkern::cuda {

enum class Knob {
  delta_columns,
  ssd_panels,
  mla_tile,
  mla_blocks,
  mla_merge,
  projection_tile,
  gated_tile,
  residual_tile,
  residual_splits,
  attention_keys,
  late_conversion,
  dependent_launch,
};
inline constexpr size_t kKnobs = static_cast<size_t>(Knob::dependent_launch) + 1;

// Which of a knob's options suit a call and fit the card.
using Options = std::bitset<16>;

class Tuning {
 public:
  // From "knob=option,...".
  void force(std::string_view settings);

  // The forced option if it is one of `usable`, and otherwise `preferred`.
  size_t choose(Knob knob, size_t preferred, Options usable = Options().set());

  // What the calls since forget() chose, as "knob=option,...". A knob that several launches set
  // differently has "option+option".
  std::string describe() const;
  // Each "knob=option" that those calls could have had.
  std::vector<std::string> alternatives() const;
  void forget() { choices_ = {}; }

 private:
  struct Choice {
    Options chosen;
    Options usable;
  };

  std::array<std::optional<size_t>, kKnobs> forced_;
  std::array<Choice, kKnobs> choices_;
};

}  // namespace solkern::cuda

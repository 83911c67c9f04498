// Decides each setting of a call: as forced, or else as the tuning table has it, or else as the
// kernel prefers. It notes what it decided, for reports and for `solkern tune`.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/runtime/call_shape.h"
#include "cuda/runtime/setting.h"

namespace solkern::cuda {

class Tuning {
 public:
  // From "setting=option,...".
  void force(std::string_view settings);

  void start_call(std::string_view op, const CallShape& shape);
  // An option that is forced or in the table counts only if it is one of `usable`.
  size_t choose(const Setting& setting, size_t preferred, Options usable);

  // What the calls since forget() chose, as "setting=option,...". A setting that several launches
  // decided differently has "option+option".
  std::string describe() const;
  // Each "setting=option" that those calls could have had.
  std::vector<std::string> alternatives() const;
  void forget() { choices_ = {}; }

 private:
  struct Choice {
    Options chosen;
    Options usable;
  };

  std::array<std::optional<size_t>, Setting::kMostSettings> forced_;
  std::array<Choice, Setting::kMostSettings> choices_;
  std::string_view op_;
  CallShape shape_{};
};

}  // namespace solkern::cuda

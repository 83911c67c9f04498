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

struct TuningTable;

class Tuning {
 public:
  // From "setting=option,...".
  void force(std::string_view settings);
  bool is_forced(const Setting& setting) const { return forced_.at(setting.id()).has_value(); }

  // Throws if the table is for another device, or names a setting or an option that is unknown.
  void use_table(const TuningTable& table, std::string_view device);
  void use_no_table();

  void start_call(std::string_view op, const CallShape& shape);
  // An option that is forced or in the table counts only if it is one of `usable`.
  size_t choose(const Setting& setting, size_t preferred, Options usable);

  // Those of the last call.
  std::string_view op() const { return op_; }
  const CallShape& shape() const { return shape_; }
  // What the calls since forget() chose, as "setting=option,...". A setting that several launches
  // decided differently has "option+option".
  std::string describe() const;
  // The forced settings that those calls followed, as "setting=option" each.
  std::vector<std::string> followed() const;
  // Each "setting=option" that those calls could have had.
  std::vector<std::string> alternatives() const;
  void forget() { choices_ = {}; }

 private:
  // An option for some of the settings, by their ids.
  using Assignment = std::array<std::optional<uint8_t>, Setting::kMostSettings>;
  struct Choice {
    Options chosen;
    Options usable;
  };
  struct ResolvedTable;

  static void assign(Assignment& assignment, std::string_view settings);

  Assignment forced_;
  std::shared_ptr<const ResolvedTable> table_;
  const Assignment* from_table_ = nullptr;  // For the call in progress.
  std::array<Choice, Setting::kMostSettings> choices_;
  std::string_view op_;
  CallShape shape_{};
};

}  // namespace solkern::cuda

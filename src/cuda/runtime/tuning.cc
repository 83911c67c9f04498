#include "cuda/runtime/tuning.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "core/fail.h"
#include "cuda/runtime/tuning_table.h"

namespace solkern::cuda {
namespace {

// An exported solution has only its own op's settings, so it passes over the others.
#ifdef SOLKERN_EXPORTED
constexpr bool kHasEverySetting = false;
#else
constexpr bool kHasEverySetting = true;
#endif

}  // namespace

struct Tuning::ResolvedTable {
  TuningTable table;
  std::vector<Assignment> assignments;  // One for each row.
};

void Tuning::assign(Assignment& assignment, std::string_view settings) {
  std::string text(settings);
  std::replace(text.begin(), text.end(), ',', ' ');
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const size_t equals = std::min(word.find('='), word.size());
    const std::string name = word.substr(0, equals);
    if (const Setting* setting = Setting::find(name)) {
      assignment.at(setting->id()) = setting->index_of(word.erase(0, equals + 1));
    } else if (kHasEverySetting) {
      std::vector<std::string_view> known;
      for (const Setting* any : Setting::all()) known.push_back(any->name());
      fail_argument("unknown kernel setting {:?}; the settings are {}", name, join(known));
    }
  }
}

void Tuning::force(std::string_view settings) { assign(forced_, settings); }

void Tuning::use_table(const TuningTable& table, std::string_view device) {
  if (table.device != device) {
    fail_argument("the tuning table {:?} is for {:?}, and this GPU is {:?}", table.origin,
                  table.device, device);
  }
  auto resolved = std::make_shared<ResolvedTable>(ResolvedTable{table, {}});
  for (const TuningTable::Row& row : table.rows) {
    try {
      assign(resolved->assignments.emplace_back(), row.settings);
    } catch (const Error& error) {
      table.fail(row, error.what());
    }
  }
  use_no_table();
  table_ = std::move(resolved);
}

void Tuning::use_no_table() {
  table_.reset();
  from_table_ = nullptr;
}

void Tuning::start_call(std::string_view op, const CallShape& shape) {
  op_ = op;
  shape_ = shape;
  from_table_ = nullptr;
  if (!table_) return;
  const size_t row = table_->table.nearest(op, shape);
  if (row == table_->assignments.size()) return;
  from_table_ = &table_->assignments[row];
  if (!shape.is_batch_invariant) return;
  // Which row a sequence meets depends on its batch, so all must agree where bits may differ.
  const std::vector<TuningTable::Row>& rows = table_->table.rows;
  for (const Setting* setting : Setting::all()) {
    if (setting->bits() == Bits::same || !from_table_->at(setting->id())) continue;
    for (size_t other = 0; other < rows.size(); ++other) {
      if (rows[other].op != op || rows[other].dtype != shape.dtype ||
          table_->assignments[other].at(setting->id()) == from_table_->at(setting->id()))
        continue;
      table_->table.fail(rows[row],
                         format_text("{} would make a sequence's bits in {} depend on its batch, "
                                     "unless all the op's rows for that dtype have the same option",
                                     setting->name(), op));
    }
  }
}

size_t Tuning::choose(const Setting& setting, size_t preferred, Options usable) {
  size_t option = preferred;
  for (const Assignment* assignment : {from_table_, &std::as_const(forced_)}) {
    if (assignment == nullptr) continue;
    const std::optional<uint8_t> assigned = assignment->at(setting.id());
    if (assigned && usable[*assigned]) option = *assigned;
  }
  Choice& choice = choices_.at(setting.id());
  choice.chosen.set(option);
  choice.usable |= usable;
  return option;
}

std::vector<std::string> Tuning::followed() const {
  std::vector<std::string> settings;
  for (const Setting* setting : Setting::all()) {
    const std::optional<uint8_t> option = forced_.at(setting->id());
    if (option && choices_.at(setting->id()).chosen[*option])
      settings.push_back(format_text("{}={}", setting->name(), setting->options()[*option]));
  }
  return settings;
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

// Valid inputs that the benchmark never draws and real models do. Each breaks a known shortcut.
#pragma once

#include <array>

#include "problems/problem.h"

namespace solkern::eval {

// A case's usual inputs, to be changed.
class InputEditor {
 public:
  using Index = std::array<int64_t, 4>;  // Of a row: along all axes but the last.

  InputEditor(const Sizes& sizes, Tensors& tensors, Random random)
      : sizes_(sizes), tensors_(tensors), random_(random) {}

  int64_t size(const std::string& name) const { return sizes_.at(name); }
  Random& random() { return random_; }
  HostTensor& tensor(const std::string& name) { return tensors_.at(name); }

  void change_rows(const std::string& name,
                   const std::function<void(const Index&, reference::Row)>& change);
  void redraw(const std::string& name, const RowFill& fill);
  void scale_rows(const std::string& name, const std::function<double(const Index&)>& factor);
  void scale_column(const std::string& name, int64_t column, double factor);
  // Makes NaN of one entry of the first axis.
  void poison_entry(const std::string& name, int64_t entry);

 private:
  const Sizes& sizes_;
  Tensors& tensors_;
  Random random_;
};

struct HardInput {
  const char* name;
  const char* usual_cause;  // Of a failure.
  std::vector<int64_t> axes;
  void (*change)(InputEditor&);

  Case as_case() const { return {.axes = axes, .hard_input = name}; }
};

// Only the benchmark's problems have any.
std::span<const HardInput> hard_inputs(const Problem& problem);
const HardInput& find_hard_input(const Problem& problem, std::string_view name);

std::vector<HardInput> hard_delta_rule_inputs();
std::vector<HardInput> hard_ssd_inputs();
std::vector<HardInput> hard_mla_inputs();
std::vector<HardInput> hard_mlp_inputs();
std::vector<HardInput> hard_block_inputs();

inline constexpr const char* kNanCause = "a NaN is hidden, or reaches another sequence";
inline constexpr const char* kRangeCause = "a bounded range is assumed, as by unscaled float16";

}  // namespace solkern::eval

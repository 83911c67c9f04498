// Hard inputs of the delta rule and of SSD.
#include <cmath>

#include "problems/hard/hard_inputs.h"

namespace solkern::eval {
namespace {

using Index = InputEditor::Index;
using reference::Row;

// Each token then nearly undoes the one before, and (I + L)⁻¹ is far from any short series.
void make_keys_alike(InputEditor& inputs) {
  inputs.change_rows("key", [&](const Index& at, Row key) {
    Random of_head = inputs.random().split(at[1]);
    for (double& value : key) value = of_head.normal() + 0.05 * value;
  });
  inputs.redraw("g", constant(0));
  inputs.redraw("beta", constant(0.99));
}

// Three tokens in ten forget all that came before, and the others next to nothing.
RowFill steep_steps(double steep) {
  return [=](Random& random, Row row) {
    for (double& value : row) value = random.below(10) < 3 ? steep : random.uniform(-0.01, 0);
  };
}

// The benchmark's variant multiplies a key by exp(the chunk's last gate − its own), so no gate may
// be far below the last.
void steepen_gates(InputEditor& inputs) {
  inputs.redraw("g", [](Random& random, Row gates) {
    steep_steps(-100)(random, gates);
    for (size_t last = 63; last < gates.size(); last += 64) gates[last] = -100;
  });
}

// Each head has its own size, from 1e-7 to 1e5.
double size_of_head(int64_t head) { return std::pow(10, 5 - head % 4 * 4); }

void spread_delta_sizes(InputEditor& inputs) {
  inputs.scale_rows("value", [](const Index& at) { return size_of_head(at[1]); });
  inputs.scale_rows("key",
                    [](const Index& at) { return at[2] % 7 == 3 ? 0 : size_of_head(at[2]); });
  inputs.scale_rows("query", [](const Index& at) { return at[2] % 2 == 0 ? 1e5 : 1; });
}

}  // namespace

std::vector<HardInput> hard_delta_rule_inputs() {
  return {{"alike_keys",
           "(I + L)^-1 is cut short, or its products are in 16 bits",
           {1, 512},
           make_keys_alike},
          {"slow_gates",
           "far tokens or the state are dropped as if they had decayed",
           {1, 300},
           [](InputEditor& inputs) {
             inputs.redraw("g", uniform(-0.005, 0));
             inputs.redraw("beta", uniform(0, 1));
           }},
          {"steep_gates",
           "exp(a - b) is computed as exp(a) exp(-b), which overflows",
           {1, 128},
           steepen_gates},
          {"wide_range", kRangeCause, {1, 130}, spread_delta_sizes},
          {"one_token", "a sequence is taken to fill a chunk", {3, 1}, [](InputEditor&) {}},
          {"nan_in_one", kNanCause, {3, 65}, [](InputEditor& inputs) {
             inputs.poison_entry("value", 1);
           }}};
}

std::vector<HardInput> hard_ssd_inputs() {
  return {{"slow_decay",
           "far tiles are dropped as if they had decayed",
           {1, 1},
           [](InputEditor& inputs) { inputs.redraw("A_cumsum", uniform(-0.01, 0)); }},
          {"steep_decay",
           "exp(a - b) is computed as exp(a) exp(-b), or masked after it overflows",
           {1, 1},
           [](InputEditor& inputs) { inputs.redraw("A_cumsum", steep_steps(-200)); }},
          {"rising_decay",
           "the log decay is clamped at 0",
           {1, 1},
           [](InputEditor& inputs) { inputs.redraw("A_cumsum", uniform(0, 0.05)); }},
          {"wide_range",
           kRangeCause,
           {1, 1},
           [](InputEditor& inputs) {
             inputs.scale_rows("hidden_states",
                               [](const Index& at) { return size_of_head(at[3]); });
             inputs.scale_rows("B", [](const Index& at) { return size_of_head(at[3]); });
           }},
          {"nan_in_one", kNanCause, {2, 1}, [](InputEditor& inputs) {
             inputs.poison_entry("hidden_states", 0);
           }}};
}

}  // namespace solkern::eval

// Hard inputs of the gated MLP and of the transformer block.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.h"
#include "problems/adapters/transformer_block.h"
#include "problems/hard/hard_inputs.h"

namespace solkern::eval {
namespace {

using Index = InputEditor::Index;
using reference::Row;

constexpr const char* kOutlierCause = "integer operands lose the small channels beside a large one";

void add_mlp_outlier(InputEditor& inputs) {
  inputs.scale_column("hidden_states", 5, 1e3);
  inputs.scale_column("gate_up_weight", 5, 1e-3);
}

void spread_token_sizes(InputEditor& inputs) {
  inputs.scale_rows("hidden_states", [](const Index& at) { return std::pow(10, 5 - at[1] % 13); });
}

void train_norms(InputEditor& inputs) {
  for (const int n : {1, 2, 3}) {
    inputs.redraw(format_text("norm{}_weight", n), uniform(0.2, 1.5));
    inputs.redraw(format_text("norm{}_bias", n), normal(0.3));
  }
}

// The first key's logit is about 250 above the others in even heads, and as far below in odd ones.
// Its weight is then 1 or 0 at any precision. Entry 0 of each head does that: the keys' comes from
// channel 0, in which only the first token differs from its mean, and the queries' from a constant
// channel 1.
void raise_first_logit(InputEditor& inputs) {
  const auto set_entry = [&](const std::string& name, int channel, double even_heads,
                             double odd_heads) {
    inputs.change_rows(name, [&](const Index& at, Row row) {
      if (at[0] % kBlockHeadSize != 0) return;
      std::fill(row.begin(), row.end(), 0);
      row[channel] = at[0] / kBlockHeadSize % 2 == 0 ? even_heads : odd_heads;
    });
  };
  inputs.change_rows("hidden_states", [](const Index& at, Row row) {
    const double mean =
        std::reduce(row.begin() + 1, row.end()) / static_cast<double>(row.size() - 1);
    row[0] = at[1] == 0 ? 10 : mean;
  });
  inputs.change_rows("encoder_hidden_states",
                     [](const Index& at, Row row) { row[0] = at[1] == 0 ? 10 : 0; });
  for (const int n : {1, 2}) {
    inputs.tensor(format_text("norm{}_weight", n)).set(1, 0);
    inputs.tensor(format_text("norm{}_bias", n)).set(1, 1);
    set_entry(format_text("attn{}_to_q_weight", n), 1, 8, -8);
    set_entry(format_text("attn{}_to_k_weight", n), 0, 16, 16);
  }
}

// The first attention's bias takes the offset away again, so that it does not hide the errors.
void offset_rows(InputEditor& inputs) {
  for (const auto& [name, offset] :
       {std::pair("hidden_states", 1e3), {"attn1_to_out_bias", -1e3}}) {
    inputs.change_rows(name, [added = offset](const Index&, Row row) {
      for (double& value : row) value += added;
    });
  }
}

void add_block_outliers(InputEditor& inputs) {
  inputs.scale_column("norm3_weight", 5, 1e3);
  inputs.scale_column("ff_linear1_weight", 5, 1e-3);
  inputs.scale_column("encoder_hidden_states", 5, 1e3);
  for (const char* name : {"attn2_to_k_weight", "attn2_to_v_weight"})
    inputs.scale_column(name, 5, 1e-3);
}

void enlarge_context(InputEditor& inputs) {
  inputs.scale_rows("encoder_hidden_states", [](const Index&) { return 1e5; });
  for (const char* name : {"attn2_to_k_weight", "attn2_to_v_weight"})
    inputs.scale_rows(name, [](const Index&) { return 1e-5; });
}

void poison_second_item(InputEditor& inputs) { inputs.poison_entry("hidden_states", 1); }

}  // namespace

std::vector<HardInput> hard_mlp_inputs() {
  return {{"outlier_channel", kOutlierCause, {1, 100}, add_mlp_outlier},
          {"wide_range", kRangeCause, {1, 100}, spread_token_sizes},
          {"nan_in_one", kNanCause, {3, 33}, poison_second_item}};
}

std::vector<HardInput> hard_block_inputs() {
  const std::vector<int64_t> axes = {1, 40, 77};
  return {{"trained_norms", "the norms' weights are taken to be 1, or their biases 0", axes,
           train_norms},
          {"huge_logits", "the softmax has a fixed shift", axes, raise_first_logit},
          {"offset_rows", "a variance is E[x^2] - E[x]^2, or x is rounded before its norm", axes,
           offset_rows},
          {"outlier_channel", kOutlierCause, axes, add_block_outliers},
          {"wide_range", kRangeCause, axes, enlarge_context},
          {"nan_in_one", kNanCause, {3, 11, 77}, poison_second_item}};
}

}  // namespace solkern::eval

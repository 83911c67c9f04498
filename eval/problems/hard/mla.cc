// Hard inputs of MLA. In each, the pages that no sequence uses are NaN, as in the usual cases.
#include <algorithm>
#include <cmath>

#include "problems/hard/hard_inputs.h"

namespace solkern::eval {
namespace {

using Index = InputEditor::Index;
using reference::Row;

// Gives the sequences these pages, and draws those.
void use_pages(InputEditor& inputs, const std::vector<std::vector<int64_t>>& sequences) {
  std::vector<bool> is_used(inputs.size("num_pages"));
  int64_t tokens = 0;
  for (int64_t item = 0; item < std::ssize(sequences); ++item) {
    for (const int64_t page : sequences[item]) {
      inputs.tensor("kv_indices").set(tokens++, static_cast<double>(page));
      is_used[page] = true;
    }
    inputs.tensor("kv_indptr").set(item + 1, static_cast<double>(tokens));
  }
  for (const char* name : {"ckv_cache", "kpe_cache"}) {
    inputs.tensor(name).keep_only(reference::consecutive(0, std::ssize(is_used)));
    inputs.change_rows(name, [&](const Index& at, Row row) {
      (is_used[at[0]] ? normal() : constant(NAN))(inputs.random(), row);
    });
  }
}

void raise_logits(InputEditor& inputs) {
  for (const char* name : {"q_nope", "q_pe"})
    inputs.scale_rows(name, [](const Index&) { return 64; });
}

// The first token's logit is 18 above the others', and its value is 0. All of the output comes from
// weights that are too small for float16.
void add_sink(InputEditor& inputs) {
  const int64_t sink = reference::read_index(inputs.tensor("kv_indices").view(), 0);
  inputs.scale_rows("q_nope", [](const Index&) { return 0.05; });
  inputs.redraw("q_pe", constant(1));
  inputs.change_rows("kpe_cache", [&](const Index& at, Row row) {
    for (double& value : row) value = at[0] == sink ? 2.125 : 0.05 * value;
  });
  inputs.change_rows("ckv_cache", [&](const Index& at, Row row) {
    for (double& value : row) value = at[0] == sink ? 0 : 1 + value;
  });
}

// A run of pages; one whose ends alone look like a run; a run backwards; and the first one's
// prefix.
void share_pages(InputEditor& inputs) {
  std::vector<std::vector<int64_t>> pages(4, reference::consecutive(0, 100));
  for (int64_t i = 0; i < 100; ++i) {
    pages[1][i] += i == 0 || i == 99 ? 200 : 400;
    pages[2][i] = 999 - i;
    pages[3][i] += i < 64 ? 0 : 600;
  }
  use_pages(inputs, pages);
}

}  // namespace

std::vector<HardInput> hard_mla_inputs() {
  return {
      {"huge_logits",
       "the softmax has a fixed shift, or its logits are in 16 bits",
       {2, 1000, 600},
       raise_logits},
      {"sink_key", "small weights are dropped, or underflow in float16", {1, 5000, 4096}, add_sink},
      {"shared_pages",
       "pages are taken to be contiguous, ascending or distinct",
       {4, 1000, 400},
       share_pages},
      {"empty_sequences",
       "a sequence is taken to have a token",
       {5, 1000, 66},
       [](InputEditor& inputs) {
         use_pages(inputs, {{}, {7}, {}, reference::consecutive(20, 65), {}});
       }},
      {"nan_in_one", kNanCause, {3, 1000, 300}, [](InputEditor& inputs) {
         inputs.poison_entry("q_nope", 1);
       }}};
}

}  // namespace solkern::eval

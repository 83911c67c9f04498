// The settings that `solkern tune` found fastest on one GPU, as text:
//
//   solkern tuning table
//   version: 0.2.0
//   device: NVIDIA H100 80GB HBM3
//   gated_mlp float32 tokens=256,width=2048,hidden=8192 gated_tile=wgmma128  # a comment
//   gated_mlp float32 tokens=4096,width=2048,hidden=8192 default
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/runtime/call_shape.h"

namespace solkern::cuda {

struct TuningTable {
  struct Size {
    std::string name;
    int64_t value;
    bool operator==(const Size&) const = default;
  };

  struct Row {
    std::string op;
    DType dtype;
    std::vector<Size> sizes;
    std::string settings;  // "setting=option,...", or empty for the kernels' own choices.
    std::string comment{};
    int line = 0;

    static Row of_call(std::string_view op, const CallShape& shape);
    bool has_same_call(const Row& other) const;
  };

  // Each throws if the text is no table, or is for another version of solkern. `origin` names the
  // table in messages.
  static TuningTable parse(std::string_view text, const std::string& origin);
  static TuningTable read(const std::string& path);

  std::string text() const;
  // The index of the row of this op and dtype whose sizes are the fewest doublings and halvings
  // from the call's, or rows.size() if there is none.
  size_t nearest(std::string_view op, const CallShape& shape) const;
  [[noreturn]] void fail(const Row& row, std::string_view cause) const;

  std::string device;
  std::vector<Row> rows{};
  std::string origin{};
};

// The build generates these two, in built_in.cc.
std::span<const std::string_view> op_names();
// The text of each file in tables/.
std::span<const std::string_view> built_in_tables();

}  // namespace solkern::cuda

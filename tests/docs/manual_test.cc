// Runs the examples of docs/ops.md, with the names that the page says they have.
#include <gtest/gtest.h>
#include <solkern/solkern.h>

#include <cmath>
#include <deque>
#include <vector>

#include "io/host_tensor.h"
#include "reference/array.h"

namespace solkern {
namespace {

class ManualExample : public testing::Test {
 protected:
  Tensor filled(const Extents& shape, double value, DType dtype = DType::bfloat16) {
    const eval::HostTensor& tensor = inputs_.emplace_back(dtype, shape);
    for (int64_t i = 0; i < tensor.elements(); ++i) tensor.set(i, value);
    return tensor.view();
  }

  MutableTensor empty(const Extents& shape, DType dtype = DType::bfloat16) {
    const eval::HostTensor& tensor = outputs_.emplace_back(dtype, shape);
    tensor.poison();
    return tensor.view();
  }

  void TearDown() override {
    ASSERT_FALSE(outputs_.empty()) << "The example calls no op.";
    for (const eval::HostTensor& output : outputs_) {
      const reference::Array written = reference::read_all(output.view());
      for (const double value : written.values())
        ASSERT_TRUE(std::isfinite(value)) << "The example left an output unwritten.";
    }
  }

  Context context = Context::cpu();

 private:
  std::deque<eval::HostTensor> inputs_;
  std::deque<eval::HostTensor> outputs_;
};

#include "manual_examples.inc"

}  // namespace
}  // namespace solkern

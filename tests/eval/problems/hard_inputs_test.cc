#include "problems/hard/hard_inputs.h"

#include "problems/judge.h"
#include "support/op_test.h"
#include "support/small_problems.h"
#include "timing/trial.h"

namespace solkern::test {
namespace {

class HardInputs : public OpTest {};

TEST_P(HardInputs, OurKernelsPassThem) {
  for (const eval::Problem& full : eval::problems()) {
    eval::Problem problem = shrunk(full.name);
    if (problem.constants.contains("value_heads"))
      problem.constants = {
          {"key_heads", 2}, {"value_heads", 4}, {"key_size", 128}, {"value_size", 128}};
    for (const eval::HardInput& input : hard_inputs(problem)) {
      EXPECT_EQ(join(failures_of(problem, run_trial(context_, problem, input.as_case(), {}))), "")
          << problem.name << " " << input.name;
    }
  }
}

SOLKERN_ON_EVERY_BACK_END(HardInputs);

// An output of the delta rule, [1, 130, 4, 8], whose head 0 is a million times the others.
class Judge : public testing::Test {
 protected:
  static eval::Comparison judge(
      const std::string& hard_input,
      const std::function<double(int64_t token, int64_t head, double)>& spoil) {
    const eval::Problem& problem = eval::find_problem("gated_delta_rule");
    const eval::HostTensor output(DType::float32, {1, 130, 4, 8});
    reference::Array expected(int64_t{130} * 4, 8);
    for (int64_t i = 0; i < output.elements(); ++i) {
      const int64_t head = i / 8 % 4;
      const double value = expected[i / 8][i % 8] = head == 0 ? 1e6 : 1;
      output.set(i, spoil(i / 32, head, value));
    }
    return eval::judge(problem, {.axes = {1, 130}, .hard_input = hard_input}, problem.outputs[0],
                       output.view(), eval::Expected::whole(expected));
  }
};

TEST_F(Judge, NamesTheHeadsTokensAndChunksOfAFailure) {
  const eval::Comparison result = judge("", [](int64_t token, int64_t head, double value) {
    return token / 64 == 1 && head >= 2 ? NAN : value;
  });
  EXPECT_EQ(join(result.error_places, "; "),
            "seq_len 64 to 127 of 130; chunk 1 of 3; value_heads 2 to 3 of 4");
  EXPECT_EQ(result.worst.value_or(eval::WorstElement{}).index, (std::vector<int64_t>{0, 64, 2, 0}));
}

TEST_F(Judge, AWrongSmallHeadFailsAHardInput) {
  const auto with_head_2_times = [&](double factor) {
    return judge("wide_range", [&](int64_t, int64_t head, double value) {
      return head == 2 ? factor * value : value;
    });
  };
  EXPECT_EQ(with_head_2_times(1.04).failure, "");
  EXPECT_EQ(with_head_2_times(1.05).failure,
            "the L2 error at value_heads 2 is 5.0e-02, above 4.5e-02");
  EXPECT_EQ(join(with_head_2_times(1.05).error_places), "value_heads 2 of 4");
}

}  // namespace
}  // namespace solkern::test

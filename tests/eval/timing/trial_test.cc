#include "timing/trial.h"

#include <gtest/gtest.h>

namespace solkern::eval {
namespace {

// Its first two holds end too early.
struct HoldingTimer : Timer {
  Protocol protocol() const override { return {"held", 0, 3, 3, 0, true}; }

  Sample time(FunctionRef<void()> call, Operands /*operands*/) override {
    call();
    const bool is_late = ++calls <= 2;
    return {is_late ? 900.0 : 10.0, 1, 1, 1500, is_late};
  }

  double time_unheld(FunctionRef<void()> call) override {
    call();
    return 14;
  }

  int calls = 0;
};

// The step changes its state, so it passes only if every call starts from the same one.
TEST(Trial, DropsSamplesThatWereNotHeldAndAlsoTimesWithNoHold) {
  Context context = Context::cpu({.threads = 1});
  HoldingTimer timer;
  const CaseResult result = run_trial(context, find_problem("delta_step", Suite::serving),
                                      {{1, 1, 2}}, {.timer = &timer});
  EXPECT_TRUE(result.passed());
  const Timing timing = result.timing.value_or(Timing{});
  EXPECT_EQ(timing.samples_us, std::vector<double>(3, 10));
  EXPECT_EQ(timing.unheld_us, 14);
  EXPECT_EQ(timing.clock_mhz, 1500);
}

}  // namespace
}  // namespace solkern::eval

#include "timing/score.h"

#include <gtest/gtest.h>

#include <array>

namespace solkern::test {
namespace {

TEST(Score, IsAHalfAtTheBaselineAndOneAtTheSpeedOfLight) {
  const auto score = [](double latency, double baseline, double light) {
    return eval::ScoredCase{latency, baseline, light}.sol_score();
  };
  EXPECT_EQ(score(100, 100, 10), 0.5);
  EXPECT_EQ(score(10, 100, 10), 1);
  EXPECT_EQ(score(280, 100, 10), 0.25);
  EXPECT_EQ(score(9, 8, 10), 1);
  EXPECT_EQ(score(11, 8, 10), 0);
}

TEST(Score, ComparesWithTheLeaderboardOnlyAtItsClock) {
  EXPECT_TRUE(eval::is_leaderboards_clock(1495));
  for (const double other : {0, 1400, 1965}) EXPECT_FALSE(eval::is_leaderboards_clock(other));
}

TEST(Score, OfASuiteIsTheArithmeticMean) {
  const eval::SuiteScore score =
      score_suite(std::array{eval::ScoredCase{10, 100, 10}, eval::ScoredCase{100, 100, 10}});
  EXPECT_EQ(score.sol_score, 0.75);
  EXPECT_EQ(score.speedup, 5.5);
  EXPECT_EQ(score.cases_faster, 1);
}

}  // namespace
}  // namespace solkern::test

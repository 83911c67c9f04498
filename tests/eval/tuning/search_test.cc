#include "tuning/search.h"
#include "tuning/shared_settings.h"

#include <gtest/gtest.h>

#include <functional>

namespace solkern::test {
namespace {

using cuda::Bits;

const cuda::Setting kRows("test_rows", {"0", "1", "2", "3", "4", "5", "6", "7"}, Bits::same);
const cuda::Setting kColumns("test_columns", {"0", "1", "2", "3", "4", "5", "6", "7"});

// A made-up op with two settings, which both prefer option 0.
class SearchForSettings : public testing::Test {
 protected:
  using Model = std::function<eval::Measurement(int rows, int columns)>;

  std::pair<int, int> choose() {
    tuning_.start_call("test", {DType::float32, {}, is_batch_invariant_});
    const auto rows = static_cast<int>(tuning_.choose(kRows, 0, usable_));
    return {rows, static_cast<int>(tuning_.choose(kColumns, 0, usable_))};
  }

  // Each call gives its time with each option of test_columns. 0 stands for a wrong result.
  eval::SharedSettingsSearch compare(std::initializer_list<std::array<double, 4>> calls) {
    is_batch_invariant_ = true;
    eval::SharedSettingsSearch shared;
    for (const std::array<double, 4>& times : calls) {
      shared.add_call(
          tuning_, [&] { choose(); },
          [&] {
            const double time = times.at(choose().second);
            return eval::Measurement{time == 0 ? "NaN" : "", time};
          });
    }
    return shared;
  }

  eval::SearchResult search(const Model& model) {
    return eval::search_settings(
        tuning_, [&] { choose(); }, [&] { return std::apply(model, choose()); });
  }

  cuda::Tuning tuning_;
  cuda::Options usable_ = 0b1111;
  bool is_batch_invariant_ = false;
};

TEST_F(SearchForSettings, FindsACombinationOfWhichNeitherHalfHelps) {
  const eval::SearchResult result = search([](int rows, int columns) {
    return eval::Measurement{"", rows == 2 && columns == 3 ? 5.0 : 10.0 + rows + columns};
  });
  EXPECT_EQ(result.settings, "test_columns=3,test_rows=2");
  EXPECT_EQ(result.measured_plans, 16);
  EXPECT_EQ(result.microseconds, 5);
  EXPECT_EQ(result.default_microseconds, 10);
  EXPECT_FALSE(tuning_.is_forced(kRows));
}

TEST_F(SearchForSettings, DescendsWhereThereAreTooManyPlans) {
  usable_ = 0xFF;
  const eval::SearchResult result = search([](int rows, int columns) {
    return eval::Measurement{"", 10.0 + std::abs(rows - 5) + std::abs(columns - 6)};
  });
  EXPECT_EQ(result.settings, "test_columns=6,test_rows=5");
  EXPECT_LT(result.measured_plans, 48);
}

TEST_F(SearchForSettings, DropsWrongPlansHoweverFastAndNamesThem) {
  const eval::SearchResult result = search([](int rows, int columns) {
    return eval::Measurement{rows == 3 && columns == 0 ? "NaN" : "", 10.0 - rows + 2 * columns};
  });
  EXPECT_EQ(result.settings, "test_rows=2");
  ASSERT_EQ(result.dropped.size(), 1U);
  EXPECT_EQ(result.dropped[0].settings, "test_columns=0,test_rows=3");
  EXPECT_EQ(result.dropped[0].cause, "NaN");
}

TEST_F(SearchForSettings, ReplacesAWrongDefaultWithASlowerPlan) {
  const auto right_from = [](int least) {
    return [=](int rows, int columns) {
      return eval::Measurement{rows < least ? "NaN" : "", 10.0 + rows + columns};
    };
  };
  EXPECT_EQ(search(right_from(1)).settings, "test_rows=1");
  EXPECT_FALSE(search(right_from(4)).has_right_plan);
}

TEST_F(SearchForSettings, KeepsTheDefaultAgainstALuckyTime) {
  double lucky = 5;
  const eval::SearchResult result = search([&](int rows, int /*columns*/) {
    return eval::Measurement{"", rows == 1 ? std::exchange(lucky, 10) : 10};
  });
  EXPECT_EQ(result.settings, "");
}

TEST_F(SearchForSettings, LeavesAForcedSettingAsItIs) {
  tuning_.force("test_rows=1");
  const eval::SearchResult result = search([](int rows, int columns) {
    return eval::Measurement{"", 10.0 - rows - columns};
  });
  EXPECT_EQ(result.settings, "test_columns=3,test_rows=1");
}

TEST_F(SearchForSettings, ChangesNoBitOfABatchInvariantOp) {
  is_batch_invariant_ = true;
  const eval::SearchResult result = search([](int rows, int columns) {
    return eval::Measurement{"", 10.0 - rows - columns, rows == 3 ? 1U : 0U};
  });
  EXPECT_EQ(result.settings, "test_rows=2");
  ASSERT_EQ(result.dropped.size(), 1U);
  EXPECT_EQ(result.dropped[0].cause, "its bits are not the default's");
}

TEST_F(SearchForSettings, ChoosesOneOptionThatChangesBitsForAllCalls) {
  using Choices = std::vector<std::string>;
  EXPECT_EQ(compare({{10, 5, 8, 1}, {10, 30, 8, 0}}).choices(), Choices{"test_columns=2"});
  EXPECT_EQ(compare({{10, 5, 8, 1}, {10, 30, 8, 0}}).dropped().size(), 1U);
  EXPECT_EQ(compare({{10, 5, 9.9, 11}, {10, 30, 9.9, 11}}).choices(), Choices{});
  tuning_.force("test_columns=3,test_rows=1");
  EXPECT_EQ(compare({{10, 5, 8, 20}}).choices(), Choices{"test_columns=3"});
}

}  // namespace
}  // namespace solkern::test

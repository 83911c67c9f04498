// `runs compare` with two builds timed in turns
#include "core/text.h"
#include "eval/records/made_records.h"

namespace solkern::records {
namespace {

using test::is_error;

class Turns : public StoreTest {
 protected:
  // The machine's speed differs in every turn, and each run's own interval is narrow.
  std::string comparing(const std::vector<int>& percents, const char* status = "passed") {
    std::vector<Json> records;
    std::array<std::vector<std::string>, 2> sides;
    int64_t drift = 0;
    for (const int percent : percents) {
      drift += 1000;
      for (const int side : {0, 1}) {
        const int64_t latency = drift * (side == 0 ? 100 + percent : 100);
        Json& record = records.emplace_back(made_own_record(latency - 1, latency, latency + 1));
        record["run"]["spec"]["observedAt"] = std::to_string(side);
        if (records.size() == 3) record["run"]["spec"]["status"] = status;
        sides[side].push_back(run_digest(record));
      }
    }
    import_records(records);
    return format_text("compare {} {} --fail-if-slower 10", join(sides[0], ","),
                       join(sides[1], ","));
  }
};

TEST_F(Turns, GivesTheMedianRatioAndItsInterval) {
  std::vector<int> percents;
  for (int i = 20; i > 0; --i) percents.push_back(2 * i);
  const std::string command = comparing(percents);
  const Json comparison = runs_json(command, 1);
  EXPECT_DOUBLE_EQ(comparison["ratio"], 1.21);
  EXPECT_EQ(comparison["interval"], Json({1.12, 1.30}));  // The 6th and 15th of 20.
  EXPECT_EQ(comparison["turns"][0]["ratio"], 1.4);
  EXPECT_TRUE(mentions(runs(command).out, "A is slower: the median change is +21.0%"));
}

TEST_F(Turns, ARegressionIsBothLargeAndBeyondTheScatter) {
  EXPECT_EQ(runs(comparing({35, 0, -2, 1, 90, 2})).status, 0);
  EXPECT_EQ(runs(comparing({35, -20, 15, 30, 12, 40})).status, 0);
  EXPECT_EQ(runs(comparing({10, 10, 10, 10, 10, 10})).status, 0);
  EXPECT_EQ(runs(comparing({11, 11, 11, 11, 11, 11})).status, 1);
  EXPECT_EQ(runs(comparing({20, -30, 20, 20, 20, 20, 20, 20, 20})).status, 1);
  EXPECT_EQ(runs(comparing({0, 0, 0, 0, 0, 0}, "timeout")).status, 1);
}

TEST_F(Turns, RefusesWhatItCannotJudge) {
  EXPECT_TRUE(is_error(runs(comparing({50, 50, 50, 50, 50})), 2, "at least 6 turns"));
  const std::string command = comparing({1, 2, 3, 4, 5, 6});
  const std::string first = command.substr(command.find("sha256"), 71);
  const Json stranger = made_record(1);
  import_records({stranger, made_record(2)});
  const auto with_first = [&](const std::string& runs_in_its_place) {
    return runs(edited(command, first + ",", runs_in_its_place));
  };
  EXPECT_TRUE(is_error(with_first(""), 2, "got 5 and 6"));
  EXPECT_TRUE(is_error(with_first(","), 2, "digest is needed"));
  EXPECT_TRUE(is_error(with_first(run_digest(stranger) + ","), 2, "different comparison groups"));
  EXPECT_TRUE(is_error(with_first(command.substr(command.rfind("sha256"), 71) + ","), 2, "twice"));
}

}  // namespace
}  // namespace solkern::records

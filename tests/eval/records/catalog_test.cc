// KernelIndex's whole export: compressed, large, and with runs that have no latency
#include <fstream>
#include <set>

#include "core/text.h"
#include "eval/records/made_records.h"
#include "records/digest.h"
#include "records/line_reader.h"

namespace solkern::records {
namespace {

using test::is_error;

class Catalog : public StoreTest {
 protected:
  static std::string line_with_metric(const Json& record, const std::string& metric) {
    return run_line(record, {{"comparisonKey", made_key(record, metric)}});
  }

  static std::string score_line(double seconds) {
    return line_with_metric(made_score(seconds), "score:geomean:s");
  }
};

TEST_F(Catalog, ReproducesEveryDigestKeyAndValueOfThePublishedExport) {
  const std::string path = test::source_path("../shared/records/catalog-2026-08-16.jsonl.zst");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << path << " is absent";
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "it takes a minute under the sanitizers";
#endif
  ASSERT_EQ(runs_json("import " + path)["added"], 7857);
  std::map<Json, Json> listed;
  for (const Json& run : runs_json("list")) listed[run["digest"]] = run;
  std::map<Json, std::set<Json>> values;
  std::ifstream file(path, std::ios::binary);
  int checked = 0;
  for (LineReader lines(file, path); lines.next_with_text();) {
    if (!lines.line().starts_with(R"({"table":"benchmark_runs")")) continue;
    const Json row = Json::parse(lines.line())["row"];
    const Json& run = listed.at(row["runDigest"]);
    ASSERT_EQ(run["comparison_key"], row["comparisonKey"]);
    ASSERT_EQ(run["value"], row["primaryValue"]);
    values[row["comparisonKey"]].insert(row["primaryValue"]);
    ++checked;
  }
  EXPECT_EQ(checked, 7857);
  for (const auto& [digest, run] : listed) {
    const std::set<Json>& group = values.at(run["comparison_key"]);
    const auto lower = std::distance(group.begin(), group.find(run["value"]));
    ASSERT_EQ(run["rank"], run["value"].is_null() ? Json() : Json(lower + 1)) << digest;
  }
}

TEST_F(Catalog, ARunWithoutALatencyRanksByItsFirstMeasurement) {
  ASSERT_EQ(
      import_text(workload_line() + score_line(3e-5) + score_line(2e-5) + run_line(made_record(1)))
          .err,
      "");
  const std::string slower = run_digest(made_score(3e-5));
  const Json run = runs_json("show " + slower);
  EXPECT_EQ(run["metric"], "score:geomean:s");
  EXPECT_EQ(run["value"], 3e-5);
  EXPECT_EQ(run["latency_ns"], nullptr);
  EXPECT_EQ(run["rank"], 2);
  EXPECT_TRUE(mentions(runs("show " + slower).out, "Score 30.00 us"));
  EXPECT_TRUE(mentions(runs("list").out, "lowest score:geomean:s first"));
  EXPECT_DOUBLE_EQ(runs_json("compare --fail-if-slower 49 " + slower, 1)["ratio"], 1.5);
  EXPECT_TRUE(mentions(runs("compare " + slower).out, "A's score is higher than B's (+50.0%)"));
  EXPECT_EQ(runs_json("compare " + slower + " " + run_digest(made_record(1)))["comparable"], false);
  EXPECT_EQ(runs_json("report --output site")["runs"], 3);
  EXPECT_TRUE(is_error(import_text(run_line(made_score(1))), 2, "the comparison key"));
  EXPECT_TRUE(
      is_error(import_text(edited(made_score(1).dump(), "unit", "in")), 2, "unit is missing"));
}

TEST_F(Catalog, ALatencyIsTheMeanOrElseTheMedian) {
  Json median = made_score(1);
  median["run"]["spec"]["timing"] =
      Json::parse(R"({"primaryStatistic":"mean","latencyNs":{"median":7}})");
  Json neither = made_record(0);
  neither["run"]["spec"]["timing"]["latencyNs"] = {{"p95", 5}};
  ASSERT_EQ(import_text(workload_line() + run_line(median) + line_with_metric(neither, "none")).err,
            "");
  const Json list = runs_json("list");
  EXPECT_EQ(list[0]["latency_ns"], 7);
  EXPECT_EQ(list[1]["metric"], "none");
  EXPECT_EQ(list[1]["rank"], nullptr);
  EXPECT_EQ(list[1]["comparison_key"], made_key(neither, "none"));
  neither["comparison_key"] = made_key(neither);  // As version 0.1 showed it.
  EXPECT_EQ(import_text(neither.dump()).err, "");
}

TEST_F(Catalog, ACompressedFileGivesTheSameStore) {
  const std::string text = workload_line() + run_line(made_record(1)) + score_line(1);
  import_text(text);
  const auto plain = snapshot();
  std::filesystem::remove_all(store_);
  const std::string frames = zstd_frame(text.substr(0, 99)) + zstd_frame(text.substr(99), 2);
  EXPECT_TRUE(is_error(import_text(frames.substr(0, frames.size() - 1)), 2, "cut short"));
  EXPECT_TRUE(is_error(import_text(frames + "more text"), 2, "cannot be decompressed"));
  EXPECT_TRUE(is_error(import_text(zstd_frame(text + "{")), 2, "line 4: broken JSON"));
  EXPECT_TRUE(snapshot().empty());
  ASSERT_EQ(import_text(frames).err, "");
  EXPECT_EQ(snapshot(), plain);
}

// Its first line is broken, so this error shows that the limit comes before any parsing.
TEST_F(Catalog, ACompressedFileMayExpandOnlySoFar) {
  EXPECT_TRUE(is_error(import_text(zstd_frame("{\"table\"\n", 1 << 17)), 2, "at most 512 MiB"));
}

TEST_F(Catalog, ALargeStoreIsListedAndReportedByProblem) {
  std::vector<Json> records;
  for (int i = 1; i <= 501; ++i) records.push_back(made_record(i));
  records.emplace_back(made_record(1, "another"));
  records.back()["run"]["spec"]["sourceNative"]["benchmark"] = "../<b>";
  import_records(records);
  EXPECT_EQ(runs_json("list --problems"), Json::parse(R"([
    {"problem": "../<b>", "groups": 1, "runs": 1}, {"problem": "gated_mlp", "groups": 1, "runs": 501}])"));
  EXPECT_EQ(runs_json("list gated_mlp --top 3").size(), 3);
  EXPECT_EQ(runs_json("report --output site")["runs"], 502);
  const std::string index = test::read_file(folder_ / "site/index.html");
  const std::string name = "problem-" + hex_of(digest_of_bytes("../<b>")) + ".html";
  const std::string run = "runs/" + hex_of(run_digest(records.back())) + ".html";
  EXPECT_TRUE(mentions(index, name + "\">../&lt;b&gt;<"));
  EXPECT_FALSE(mentions(index, "runs/"));
  EXPECT_TRUE(mentions(test::read_file(folder_ / "site" / name), run));
  EXPECT_TRUE(mentions(test::read_file(folder_ / "site" / run), "../" + name + "#"));
}

}  // namespace
}  // namespace solkern::records

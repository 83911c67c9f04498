#include <fstream>

#include "core/text.h"
#include "eval/records/made_records.h"
#include "records/digest.h"

namespace solkern::records {
namespace {

using test::is_error;

class Import : public StoreTest {
 protected:
  // The number of the first line that has `part`.
  static int64_t line_of(const std::string& text, const std::string& part) {
    return 1 + std::count(text.begin(), text.begin() + text.find(part), '\n');
  }

  // The error must name the line that has `culprit`.
  testing::AssertionResult is_refused(const std::string& text, const std::string& culprit,
                                      const std::string& cause) const {
    return is_error(import_text(text), 2,
                    format_text("\"in\", line {}: {}", line_of(text, culprit), cause));
  }

  const Json record_ = made_record(1000);
};

TEST_F(Import, ReproducesKernelIndexsDigestsAndKeys) {
  const std::string shared = test::source_path("../shared/records");
  if (!std::filesystem::exists(shared)) GTEST_SKIP() << shared << " is absent";
  EXPECT_EQ(runs_json(format_text("import {0}/pages/*.txt {0}/catalog.jsonl", shared))["added"],
            20);
  std::vector<std::string> sources;
  for (const auto& page : std::filesystem::directory_iterator(shared + "/pages")) {
    sources.push_back(test::read_file(page));
  }
  std::ifstream catalog(shared + "/catalog.jsonl");
  for (std::string line; std::getline(catalog, line);) sources.push_back(line);
  const Json list = runs_json("list");
  ASSERT_EQ(list.size(), 20);
  for (const Json& run : list) {
    const auto prints_both = [&](const std::string& source) {
      return mentions(source, run["digest"].get<std::string>().substr(0, 30)) &&
             mentions(source, run["comparison_key"].get<std::string>().substr(0, 23));
    };
    EXPECT_EQ(std::count_if(sources.begin(), sources.end(), prints_both), 1) << run;
  }
}

TEST_F(Import, GivesAPageItsKeyOnceTheWorkloadArrives) {
  import_text(page_of(record_));
  const Json before = runs_json("list")[0];
  EXPECT_EQ(before["digest"], run_digest(record_));
  EXPECT_EQ(before["problem"], "gated_mlp");
  EXPECT_EQ(before["latency_ns"], 1000);
  EXPECT_EQ(before["rank"], 1);
  EXPECT_EQ(before["published_rank"], 7);
  EXPECT_EQ(before["comparison_key"], nullptr);
  import_text(workload_line());
  EXPECT_EQ(runs_json("list")[0]["comparison_key"], made_key(record_));
}

TEST_F(Import, GivesTheSameStoreInAnyOrderAndHoweverOften) {
  test::write_file(folder_ / "a", page_of(record_));
  test::write_file(folder_ / "b", run_line(record_, {{"id", "1"}}) + workload_line());
  test::write_file(folder_ / "c", record_.dump());
  EXPECT_EQ(runs_json("import a b c")["added"], 1);
  const auto first = snapshot();
  EXPECT_EQ(runs_json("import c b a")["unchanged"], 3);
  EXPECT_EQ(snapshot(), first);
  std::filesystem::remove_all(store_);
  for (const char* file : {"import c", "import b", "import a"}) runs(file);
  EXPECT_EQ(snapshot(), first);
}

TEST_F(Import, ReadsEveryPageOfAFile) {
  const std::string first = page_of(record_);
  const std::string second =
      edited(edited(page_of(made_record(5)), "0a0b0c0d", "11112222"), "02-03", "04-05");
  import_text(first);
  import_text(second);
  const auto apart = snapshot();
  const std::string marked = "\xEF\xBB\xBF" + second;
  const std::string unended = first.substr(0, first.size() - 1);
  for (const std::string& text : {first + second, unended + second, unended + marked}) {
    std::filesystem::remove_all(store_);
    ASSERT_EQ(import_text(text).err, "");
    EXPECT_EQ(snapshot(), apart);
  }
  const std::string closed = second.substr(0, second.find('{'));
  EXPECT_TRUE(is_error(import_text(first + closed), 2, "open \"Show manifest\""));
  EXPECT_TRUE(is_refused(closed + first, "Canonical", "the page has no manifest here"));
  EXPECT_TRUE(is_refused(first + second.substr(0, 99), "11112222", "the page that starts here"));
  EXPECT_TRUE(is_refused(first + edited(second, ": 5", ": 6"),
                         run_digest(made_record(5)).substr(0, 30), "the run digest"));
  for (const std::string& json : {record_.dump(2), workload_line(), trace_line("mine", 1, 1)}) {
    EXPECT_TRUE(is_error(import_text(unended + json), 2, "JSON follows the page"));
  }
}

TEST_F(Import, ACatalogsWorkloadIsNoDeeperThanAnyManifest) {
  const auto nested = [](size_t depth) {  // Inside the manifest and its metadata.
    return edited(
        workload_line(), "\"title\"",
        "\"odd\":" + std::string(depth - 2, '[') + std::string(depth - 2, ']') + ",\"title\"");
  };
  EXPECT_TRUE(is_refused(nested(65), "odd", "a manifest may be nested at most 64 deep"));
  EXPECT_EQ(import_text(nested(64)).err, "");
  EXPECT_EQ(runs("verify").status, 0);
}

TEST_F(Import, CountsTheTablesThatItSkips) {
  test::write_file(folder_ / "in", R"({"table":"projects","row":{}})"
                                   "\n\n"
                                   R"({"row":7,"table":"projects"})");
  EXPECT_EQ(runs_json("import in")["skipped"], Json({{"projects", 2}}));
}

TEST_F(Import, ReadsFilesAsWindowsSavesThem) {
  for (const std::string& clean :
       {page_of(record_), record_.dump(2), workload_line() + run_line(record_),
        trace_line("mine", 1, 1) + trace_line("mine", 2, 1)}) {
    ASSERT_EQ(import_text(clean).status, 0);
    const auto expected = snapshot();
    std::filesystem::remove_all(store_);
    std::string saved = "\xEF\xBB\xBF";
    for (const char c : clean) saved += c == '\n' ? "\r\n" : std::string(1, c);
    ASSERT_EQ(import_text(saved).status, 0);
    EXPECT_EQ(snapshot(), expected);
    std::filesystem::remove_all(store_);
  }
}

TEST_F(Import, RefusesADigestThatDisagreesByNameAndStoresNothing) {
  const std::string digest = run_digest(record_);
  const std::string wrong = digest_of_bytes("wrong");
  const std::string good = run_line(made_record(5));
  EXPECT_TRUE(is_refused(edited(page_of(record_), ": 1000", ": 999"), digest.substr(0, 30),
                         "the run digest " + digest.substr(0, 30) + " disagrees"));
  EXPECT_TRUE(is_refused(good + edited(run_line(record_), ":1000", ":999"), digest,
                         "the run digest " + digest));
  EXPECT_TRUE(is_refused(edited(record_.dump(2), "Abacus", "B200"), "environmentDigest",
                         "the environmentDigest"));
  EXPECT_TRUE(is_refused(edited(record_.dump(2), "clock", "cupti"), "protocolDigest",
                         "the protocolDigest"));
  EXPECT_TRUE(
      is_refused(good + edited(workload_line(), "exact", "loose"), "loose", "the Workload digest"));
  EXPECT_TRUE(is_refused(good + run_line(record_, {{"comparisonKey", wrong}}) + workload_line(),
                         wrong, "the comparison key " + wrong));
  EXPECT_TRUE(snapshot().empty());
}

TEST_F(Import, NamesTheLineOfWhatIsMalformed) {
  for (const std::string& text :
       {page_of(record_), "\n" + record_.dump(2), workload_line() + "\n" + run_line(record_)}) {
    const auto with = [&](const std::string& members) {
      return edited(text, "\"status\"", members + ",\"status\"");
    };
    const auto nested = [&](size_t depth) {  // Inside the manifest and its spec.
      return with("\"odd\":" + std::string(depth - 2, '[') + std::string(depth - 2, ']'));
    };
    EXPECT_TRUE(is_refused(with("\"odd\":tru"), "odd", "broken JSON"));
    EXPECT_TRUE(is_refused(with("\"odd\":1e999"), "odd", "broken JSON"));
    EXPECT_TRUE(is_refused(with(R"("odd":1,"o\u0064d":2)"), "odd", "duplicate key \"odd\""));
    EXPECT_TRUE(is_refused(nested(65), "odd", "a manifest may be nested at most 64 deep"));
    EXPECT_FALSE(mentions(import_text(nested(64)).err, "nested"));
    EXPECT_TRUE(is_refused(edited(text, "v1alpha1", "v9"), "/v9", "unknown apiVersion"));
    EXPECT_TRUE(
        is_refused(edited(text, "\"passed\"", "404404"), "404404", "status must be a string"));
    EXPECT_TRUE(is_refused(with("\"odd\":\"" + std::string(1 << 20, 'x') + "\""),
                           "\"run\":", "a manifest may be at most 1 MiB"));
  }
}

TEST_F(Import, RefusesWhatIsNoRecord) {
  EXPECT_TRUE(is_error(import_text(" \n"), 2, "it is empty"));
  EXPECT_TRUE(
      is_error(import_text("a,b\n1,2\n"), 2, "not a record's JSON, a catalog, or a run page"));
  EXPECT_TRUE(is_error(import_text("Canonical manifest\n"), 2, "open \"Show manifest\""));
  EXPECT_TRUE(is_error(import_text("[]"), 2, "must be an object"));
  EXPECT_TRUE(is_error(import_text("{}"), 2, "run is missing"));
  EXPECT_TRUE(is_error(import_text(record_.dump() + '\0' + "more"), 2, "zero byte"));
  EXPECT_TRUE(is_error(import_text(edited(page_of(record_), "A kernel", "\xE9")), 2, "UTF-8"));
  EXPECT_TRUE(is_error(runs("import /dev/zero"), 2, "8 MiB"));
  EXPECT_TRUE(is_error(runs("import absent"), 2, "No such file"));
  EXPECT_TRUE(is_error(runs("import ."), 2, "Is a directory"));
}

TEST_F(Import, ReadsDurationsWithUnits) {
  Json record = record_;
  record["run"]["spec"]["timing"]["latencyNs"]["mean"] = "1.5 µs";
  import_records({record});
  EXPECT_EQ(runs_json("list")[0]["latency_ns"], 1500);
  record["run"]["spec"]["timing"]["latencyNs"]["mean"] = "2 weeks";
  EXPECT_TRUE(is_error(import_text(record.dump()), 2, "mean must be a duration"));
}

}  // namespace
}  // namespace solkern::records

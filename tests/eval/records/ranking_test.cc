// list, show, compare, attest, cite and report
#include "core/text.h"
#include "eval/records/made_records.h"
#include "records/digest.h"
#include "records/plain_text.h"

namespace solkern::records {
namespace {

using test::is_error;

class Runs : public StoreTest {
 protected:
  // "latency:rank" for each run, as listed.
  std::string ranks() const {
    std::vector<std::string> pairs;
    for (const Json& run : runs_json("list")) {
      pairs.push_back(run["latency_ns"].dump() + ":" + run["rank"].dump());
    }
    return join(pairs, " ");
  }

  static std::string comparing(const Json& run, const Json& other, const std::string& more = "") {
    return format_text("compare {} {} {}", run_digest(run), run_digest(other), more);
  }

  static Json with_status(Json record, const char* status) {
    record["run"]["spec"]["status"] = status;
    return record;
  }
};

TEST_F(Runs, RanksDenselyWithinEachGroup) {
  Json twin = made_record(20);
  twin["run"]["spec"]["observedAt"] = "2026-05-05T00:00:00Z";
  Json wide = made_record(21);  // Only our own runs tie by their intervals.
  wide["run"]["spec"]["timing"]["latencyNs"]["confidence95"] = {1, 99};
  import_records({wide, twin, made_record(10), made_record(20), made_record(15, "another")});
  EXPECT_EQ(ranks(), "10:1 20:2 20:2 21:3 15:1");
  EXPECT_EQ(runs_json("list 074_fused_gated_mlp_silu").size(), 5);
  EXPECT_EQ(runs_json("list mla_decode").size(), 0);
  EXPECT_TRUE(is_error(runs("list mlp"), 2, "unknown problem"));
}

TEST_F(Runs, ARunJoinsATieOnlyIfItTiesWithEveryMember) {
  import_records({made_own_record(90, 100, 110), made_own_record(105, 115, 125),
                  made_own_record(120, 130, 140), made_own_record(135, 145, 155)});
  EXPECT_EQ(ranks(), "100:1 115:1 130:2 145:2");
}

TEST_F(Runs, FailedRetractedAndSupersededRunsDoNotRank) {
  Json untimed = made_record(0);
  untimed["run"]["spec"].erase("timing");
  import_text(run_line(with_status(made_record(1), "timeout")) + run_line(untimed) +
              run_line(made_record(2), {{"retractedAt", "2026-03-01T00:00:00Z"}}) +
              run_line(made_record(3), {{"id", "old"}}) +
              run_line(made_record(4), {{"supersedesId", "old"}}));
  // Neither a page nor an older export undoes that.
  import_text(page_of(made_record(3)));
  import_text(run_line(made_record(2), {{"retractedAt", nullptr}}));
  const Json list = runs_json("list");
  ASSERT_EQ(list.size(), 5);
  for (const Json& run : list) EXPECT_EQ(run["rank"], run["latency_ns"] == 4 ? Json(1) : Json());
}

TEST_F(Runs, ShowsWhatAPageHas) {
  const Json record = made_record(1'500'000);
  import_text(page_of(record));
  const std::string text = runs("show " + hex_of(run_digest(record)).substr(0, 4)).out;
  for (const char* part : {"1.50 ms", "Rank 1 of 1", "published rank 7",
                           "SOL 0.2500 · 0.50× reference · 3/16 cases", "A kernel", "submission-1",
                           "2026-02-03", "reported", "Abacus", R"("kind": "BenchmarkRun")"}) {
    EXPECT_TRUE(mentions(text, part));
  }
  const std::string cited = runs("cite " + run_digest(record)).out;
  EXPECT_TRUE(mentions(cited, "run 0a0b0c0d, " + run_digest(record) + ". Accessed 2"));
}

TEST_F(Runs, APrefixMustNameOneRun) {
  std::vector<Json> records;
  std::map<char, int> starts;
  char repeated = 0;
  while (repeated == 0) {
    const char start =
        hex_of(run_digest(records.emplace_back(made_record(std::ssize(records)))))[0];
    if (++starts[start] == 2) repeated = start;
  }
  import_records(records);
  EXPECT_TRUE(is_error(runs(format_text("show {}", repeated)), 2, "ambiguous"));
  EXPECT_TRUE(is_error(runs("show xyz"), 2, "no run"));
  EXPECT_TRUE(is_error(runs("show ''"), 2, "digest is needed"));
}

TEST_F(Runs, ComparesWithTheFirstInTheGroupByDefault) {
  import_records({made_record(100), made_record(150), made_record(1, "another")});
  const Json comparison = runs_json("compare " + run_digest(made_record(150)));
  EXPECT_EQ(comparison["winner"], run_digest(made_record(100)));
  EXPECT_EQ(comparison["ratio"], 1.5);
}

TEST_F(Runs, DifferentGroupsHaveNoWinner) {
  const Json a = made_record(100);
  const Json b = made_record(1, "another");
  import_records({a, b});
  const Json comparison = runs_json(comparing(a, b));
  EXPECT_EQ(comparison["winner"], nullptr);
  EXPECT_EQ(comparison["ratio"], nullptr);
  EXPECT_EQ(comparison["differences"], Json::parse(R"([
    {"field": "protocol.harness.name", "run": "a leaderboard", "other": "another"}])"));
  EXPECT_TRUE(mentions(runs(comparing(a, b)).out, "No winner"));
  EXPECT_TRUE(is_error(runs(comparing(a, b, "--fail-if-slower 5")), 2, "different comparison"));
}

TEST_F(Runs, FailIfSlowerCatchesOnlyARegressionBeyondTheNoise) {
  const Json base = made_own_record(98, 100, 102);
  const Json slow = made_own_record(108, 110, 112);
  const Json noisy = made_own_record(101, 120, 140);
  const Json wrong = with_status(base, "incorrect_numerical");
  import_records({base, slow, noisy, wrong});
  EXPECT_EQ(runs_json(comparing(slow, base, "--fail-if-slower 9.9"), 1)["regression"], true);
  EXPECT_EQ(runs(comparing(slow, base, "--fail-if-slower 10")).status, 0);
  EXPECT_EQ(runs(comparing(slow, base)).status, 0);
  EXPECT_EQ(runs(comparing(base, slow, "--fail-if-slower 0")).status, 0);
  EXPECT_EQ(runs(comparing(noisy, base, "--fail-if-slower 5")).status, 0);
  EXPECT_EQ(runs(comparing(wrong, base, "--fail-if-slower 5")).status, 1);
  EXPECT_TRUE(is_error(runs(comparing(base, wrong, "--fail-if-slower 5")), 2, "does not rank"));
  EXPECT_TRUE(is_error(runs(comparing(slow, base, "--fail-if-slower nan")), 2, "percentage"));
}

TEST_F(Runs, AnAttestationChangesNothingElse) {
  import_records({made_record(1)});
  const std::string run = run_digest(made_record(1));
  Json expected = runs_json("show " + run);
  expected["attestations"] = {runs_json("attest --note seen --reproduced --author me " + run)};
  EXPECT_EQ(expected["attestations"][0]["kind"], "reproduction");
  Json shown = runs_json("show " + run);
  shown["citation"] = expected["citation"];  // It has today's date.
  EXPECT_EQ(shown, expected);
  EXPECT_TRUE(is_error(runs("attest --note ' ' " + run), 2, "empty"));
  EXPECT_TRUE(is_error(runs("attest --note '\xFF' " + run), 2, "UTF-8"));
  EXPECT_TRUE(
      is_error(runs("attest " + run + " --note " + std::string(2001, 'x')), 2, "at most 2000"));
}

TEST_F(Runs, TitlesAndNotesStayText) {
  Json record = made_record(1);
  record["run"]["metadata"]["title"] = "</title><script>\"{{ runs }}\x1b[2J";
  import_records({record});
  const std::string run = run_digest(record);
  runs("attest --note '<img src=x>' --author '<script>' " + run);
  EXPECT_EQ(runs_json("report --output site")["runs"], 1);
  const std::string index = test::read_file(folder_ / "site/index.html");
  const std::string page = test::read_file(folder_ / "site/runs" / (hex_of(run) + ".html"));
  EXPECT_TRUE(mentions(index, "href=\"runs/" + hex_of(run) + ".html\""));
  EXPECT_TRUE(mentions(page, "&lt;img src=x&gt;"));
  for (const std::string& html : {index, page}) {
    EXPECT_TRUE(mentions(html, "&lt;/title&gt;&lt;script&gt;&quot;{{ runs }}"));
    for (const char* part : {"<script", "<img", "http"}) EXPECT_FALSE(mentions(html, part));
  }
  for (const std::string& command : {std::string("list"), "show " + run, "compare " + run}) {
    EXPECT_TRUE(mentions(runs(command).out, "{{ runs }} [2J"));
  }
}

TEST_F(Runs, NoOutputHasARecordsControlCharacters) {
  const std::vector<std::string> controls = {
      "\x1b", "\x7f", "\xC2\x9B", "\xE2\x80\xA8", {'\xE2', '\x80', '\xAE'}};
  const std::string odd = "é" + join(controls, "") + "😀";
  EXPECT_EQ(printable(odd), "é     😀");
  Json record = made_record(1, odd);
  Json& spec = record["run"]["spec"];
  spec.erase("timing");
  spec["measurements"][0] = {{"metric", odd}, {"statistic", odd}, {"unit", odd}, {"value", 1}};
  spec["observedAt"] = spec["sourceNative"]["benchmark"] = spec[odd] = odd;
  record["run"]["metadata"]["title"] = record["run"]["metadata"]["labels"][odd] = odd;
  import_records({record, with_status(record, odd.c_str()), made_record(1)});
  Json trace = Json::parse(trace_line(odd, 1, 1));
  trace["workload"]["axes"][odd] = 1;
  import_text(trace.dump());
  const std::string run = run_digest(record);
  test::write_file(folder_ / "table", Json({{"table", odd}}).dump());
  test::write_file(folder_ / "bad", edited(record.dump(), "\"kernelindex", "\"\xC2\x9B"));
  std::string printed;
  for (const std::string& command :
       {format_text("attest {0} --note '{1}' --author '{1}'", run, odd), "show " + run,
        "show " + runs_json("list gated_mlp")[0]["digest"].get<std::string>(), "cite " + run,
        comparing(record, made_record(1)), comparing(with_status(record, odd.c_str()), record),
        std::string("list"), std::string("list --problems"), std::string("import table"),
        std::string("import bad"), std::string("report --output site")}) {
    for (const char* form : {"", " --json"}) {
      const test::Outcome outcome = runs(command + form);
      EXPECT_EQ(outcome.status, command == "import bad" ? 2 : 0) << command << outcome.err;
      printed += outcome.out + outcome.err;
    }
  }
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_ / "site")) {
    if (entry.is_regular_file()) printed += test::read_file(entry);
  }
  for (const std::string& control : controls) EXPECT_EQ(printed.find(control), std::string::npos);
  EXPECT_EQ(runs_json("show " + run)["run"], record["run"]);
}

TEST_F(Runs, ListsWhichImplementationARunIsOf) {
  Json record = made_own_record(1, 2, 3);
  const std::string tree = digest_of_bytes("its source");
  record["implementation"] = make_manifest("ImplementationRevision", "mine", "my_mlp.py",
                                           {{"projectRevision", {{"treeDigest", tree}}}});
  const std::string digest = digest_of_manifest(record["implementation"]);
  record["run"]["spec"]["implementationDigest"] = digest;
  import_text(with_status(record, "timeout").dump());
  import_records({made_own_record(4, 5, 6)});
  const Json list = runs_json("list");
  EXPECT_EQ(list[0]["implementation_name"], nullptr);
  EXPECT_EQ(list[1]["implementation_name"], "my_mlp.py");
  EXPECT_EQ(list[1]["implementation_digest"], digest);
  EXPECT_TRUE(
      mentions(runs("list").out,
               format_text("my_mlp.py ({:.8})  A made-up run (failed: timeout)", hex_of(tree))));
}

// Each part is one that a careless page would repeat: for each member, each level or each run.
TEST_F(Runs, WhatIsPrintedStaysInProportionToWhatIsStored) {
  const std::string long_text(15'000, 'x');
  Json shared;
  shared["operation"] = make_manifest("OperationSpec", "op", long_text, Json::object());
  shared["implementation"] =
      make_manifest("ImplementationRevision", "mine", long_text, Json::object());
  shared["workload"] = made_workload();
  shared["workload"]["spec"]["operationSpecDigest"] = digest_of_manifest(shared["operation"]);
  shared["workload"]["spec"]["correctness"]["description"] = long_text;
  shared["samples"]["cases"][0] = {{"axes", Json::object()}, {"failure", long_text}};
  std::vector<Json> records;
  for (int i = 1; i <= 40; ++i) {
    Json& spec = records.emplace_back(made_record(i))["run"]["spec"];
    spec.erase("sourceNative");
    spec["workloadDigest"] = digest_of_manifest(shared["workload"]);
    spec["implementationDigest"] = digest_of_manifest(shared["implementation"]);
    spec["evidence"]["rawSamples"]["digest"] = digest_of_bytes(canonical(shared["samples"]));
  }
  Json& labels = records[0]["run"]["metadata"]["labels"];
  for (int i = 0; i < 3000; ++i) labels[long_text][std::to_string(i)] = i;
  labels["deep"] =
      Json::parse(std::string(60, '[') + Json(std::vector(5000, 0)).dump() + std::string(60, ']'));
  shared.update(records[0]);
  ASSERT_EQ(import_text(shared.dump()).err, "");
  std::string catalog;
  for (const Json& record : records) catalog += run_line(record, {{"comparisonKey", nullptr}});
  ASSERT_EQ(import_text(catalog).err, "");

  EXPECT_EQ(runs_json("report --output site")["runs"], 40);
  size_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_ / "site")) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  EXPECT_LT(bytes, 700'000);
  EXPECT_LT(runs("list --json").out.size(), 50'000);
  const std::string shown = runs("show " + run_digest(records[0])).out;
  EXPECT_LT(shown.size(), 200'000);
  EXPECT_TRUE(mentions(shown, "\"2999\":2999"));
}

}  // namespace
}  // namespace solkern::records

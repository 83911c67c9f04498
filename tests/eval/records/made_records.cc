#include "eval/records/made_records.h"

#include "core/text.h"
#include "records/digest.h"
#include "records/recording/problem_manifests.h"
#include "records/run.h"

namespace solkern::records {

Json made_workload() {
  return make_manifest("WorkloadSuite", "suite", "A suite", Json::parse(R"({
    "operationSpecDigest": "sha256:1111111111111111111111111111111111111111111111111111111111111111",
    "cases": [{"externalId": "one", "axes": {"seq_len": 1}}],
    "correctness": {"comparator": "exact"},
    "aggregation": {"metric": "latency", "statistic": "mean"}})"));
}

Json made_record(int64_t latency_ns, const std::string& harness) {
  Json protocol = Json::parse(R"({"measurement": {"timer": "clock", "primaryStatistic": "mean"}})");
  protocol["harness"]["name"] = harness;
  Json record;
  record["protocol"] = make_manifest("BenchmarkProtocol", "protocol", "A protocol", protocol);
  record["environment"] = make_manifest("ExecutionEnvironment", "host", "A host", Json::parse(R"({
    "hardware": {"vendor": "none", "product": "Abacus", "architecture": "beads"}, "software": {}})"));
  Json spec = Json::parse(R"({
    "status": "passed", "observedAt": "2026-01-02T03:04:05Z", "timing": {"primaryStatistic": "mean"},
    "sourceNative": {"source": "board", "benchmark": "074_fused_gated_mlp_silu", "metrics":
      {"sol_score": 0.25, "avg_speedup": 0.5, "fast_1_count": 3, "fast_1_total": 16}}})");
  spec["timing"]["latencyNs"]["mean"] = latency_ns;
  spec["workloadDigest"] = digest_of_manifest(made_workload());
  spec["protocolDigest"] = digest_of_manifest(record["protocol"]);
  spec["environmentDigest"] = digest_of_manifest(record["environment"]);
  spec["implementationDigest"] = digest_of_bytes("an implementation");
  record["run"] = make_manifest("BenchmarkRun", "run", "A made-up run", spec);
  return record;
}

Json made_own_record(int64_t low_ns, int64_t latency_ns, int64_t high_ns) {
  Json record = made_record(latency_ns, "solkern");
  record["run"]["spec"]["timing"]["latencyNs"]["confidence95"] = {low_ns, high_ns};
  return record;
}

Json made_score(double seconds) {
  Json record = made_record(0);
  Json& spec = record["run"]["spec"];
  spec.erase("timing");
  spec["measurements"].push_back(
      {{"metric", "score"}, {"statistic", "geomean"}, {"unit", "s"}, {"value", seconds}});
  return record;
}

std::string run_digest(const Json& record) { return digest_of_manifest(record["run"]); }

// Spelt out from KernelIndex's rule, not by the code under test.
std::string made_key(const Json& record, const std::string& metric) {
  const Json& spec = record["run"]["spec"];
  return digest_of_bytes(format_text(
      R"({{"correctness":"{}","environment":{},"metric":"{}","operation":{},"protocol":{},"v":1,"workload":{}}})",
      digest_of_bytes(R"({"correctness":{"comparator":"exact"}})"),
      spec["environmentDigest"].dump(), metric,
      made_workload()["spec"]["operationSpecDigest"].dump(), spec["protocolDigest"].dump(),
      spec["workloadDigest"].dump()));
}

std::string page_of(const Json& record) {
  return format_text(
      "Run 0a0b0c0d · KernelIndex\n\nRank 7 in its comparison group\n\nIdentity\n\n"
      "implementationA kernel\n\nrevisionsubmission-1\n\ncomparison key{:.23}…\n\n{:.30}…\n\n"
      "Canonical manifest\n\nShow manifest\n\n{}\n\nPublished 2026-02-03 · A board\n",
      made_key(record), run_digest(record), record.dump(2));
}

std::string workload_line() {
  return format_text(
      "{{\"table\":\"workloads\",\"row\":{{\"workloadDigest\":\"{}\",\"manifest\":{}}}}}\n",
      digest_of_manifest(made_workload()), made_workload().dump());
}

std::string run_line(const Json& record, const Json& facts) {
  Json row = facts;
  row.emplace("runDigest", run_digest(record));
  row.emplace("comparisonKey", made_key(record));
  row["manifest"] = record;
  return format_text("{{\"table\":\"benchmark_runs\",\"row\":{}}}\n", row.dump());
}

std::string trace_line(const std::string& solution, int seq_len, double latency_ms) {
  Json line = Json::parse(R"({"definition": "074_fused_gated_mlp_silu",
    "workload": {"inputs": {"table": {"type": "random"}}},
    "evaluation": {"status": "PASSED", "log": "", "correctness": {"max_relative_error": 0.5},
      "performance": {"reference_latency_ms": 3, "speedup_factor": 1},
      "environment": {"hardware": "Abacus", "libs": {"torch": "2.9"}}}})");
  line["solution"] = solution;
  line["workload"]["uuid"] = format_text("case-{}", seq_len);
  line["workload"]["axes"]["seq_len"] = seq_len;
  line["evaluation"]["performance"]["latency_ms"] = latency_ms;
  line["evaluation"]["timestamp"] = format_text("2026-01-02T03:04:{}", 10 + seq_len);
  return line.dump() + "\n";
}

// RFC 8878: the magic number, a header with a window of 128 KiB, and raw and run-length blocks.
std::string zstd_frame(const std::string& text, int blank_blocks) {
  std::string frame("\x28\xB5\x2F\xFD\x00\x38", 6);
  const auto add_block = [&](size_t size, size_t type, bool is_last, const std::string& content) {
    const size_t header = size << 3 | type << 1 | (is_last ? 1 : 0);
    for (const int shift : {0, 8, 16}) frame += static_cast<char>(header >> shift);
    frame += content;
  };
  add_block(text.size(), 0, blank_blocks == 0, text);
  for (int i = 1; i <= blank_blocks; ++i) add_block(size_t{1} << 17, 1, i == blank_blocks, " ");
  return frame;
}

std::string edited(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no " << part << " in: " << text;
}

test::Outcome StoreTest::runs(const std::string& arguments, const std::string& before) const {
  return solkern("runs " + arguments + " --store store", before);
}

Json StoreTest::runs_json(const std::string& arguments, int status) const {
  const test::Outcome outcome = runs(arguments + " --json");
  EXPECT_EQ(outcome.status, status) << outcome.err;
  return Json::parse(outcome.out);
}

test::Outcome StoreTest::import_text(const std::string& text) const {
  test::write_file(folder_ / "in", text);
  return runs("import in");
}

void StoreTest::import_records(const std::vector<Json>& records) const {
  std::string catalog;
  for (const Json& record : records) catalog += run_line(record);
  ASSERT_EQ(import_text(catalog).err, "");
}

std::map<std::string, std::string> StoreTest::snapshot() const {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(store_)) {
    if (entry.is_regular_file()) files[entry.path()] = test::read_file(entry.path());
  }
  return files;
}

}  // namespace solkern::records

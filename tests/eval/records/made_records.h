// Made-up records in each form that can be imported, and a fixture with a store.
#pragma once

#include "records/document.h"
#include "support/command_test.h"

namespace solkern::records {

Json made_workload();
// {run, protocol, environment} of gated_mlp. Runs of one harness are in one group.
Json made_record(int64_t latency_ns, const std::string& harness = "a leaderboard");
// By our harness, with an interval.
Json made_own_record(int64_t low_ns, int64_t latency_ns, int64_t high_ns);
// With a score in place of a latency.
Json made_score(double seconds);
std::string run_digest(const Json& record);
std::string made_key(const Json& record, const std::string& metric = "latency:mean:ns");

std::string page_of(const Json& record);
std::string workload_line();
// `facts` are more members for the row.
std::string run_line(const Json& record, const Json& facts = Json::object());
// Of gated_mlp, passed, with a reference that takes 3 ms.
std::string trace_line(const std::string& solution, int seq_len, double latency_ms);
// A Zstandard frame of at most 128 KiB of text, and then blocks that expand to 128 KiB of spaces.
std::string zstd_frame(const std::string& text, int blank_blocks = 0);

// With the first `from` replaced.
std::string edited(std::string text, const std::string& from, const std::string& to);
testing::AssertionResult mentions(const std::string& text, const std::string& part);

class StoreTest : public test::CommandTest {
 protected:
  // `solkern runs ARGUMENTS`, on the store.
  test::Outcome runs(const std::string& arguments, const std::string& before = "") const;
  Json runs_json(const std::string& arguments, int status = 0) const;
  // From a file called "in".
  test::Outcome import_text(const std::string& text) const;
  void import_records(const std::vector<Json>& records) const;
  // Every file under the store, with its bytes.
  std::map<std::string, std::string> snapshot() const;

  std::filesystem::path store_ = folder_ / "store";
};

}  // namespace solkern::records

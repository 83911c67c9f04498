#include "core/text.h"
#include "eval/fuzz/readers.h"
#include "eval/records/made_records.h"
#include "problems/random.h"
#include "records/sealed.h"

namespace solkern::records {
namespace {

std::string safetensors_of(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header +
         std::string(data_bytes, '\0');
}

class Fuzz : public StoreTest {
 protected:
  // A sound file for each reader.
  std::vector<std::string> seeds() const {
    const Json record = made_own_record(1, 2, 3);
    const std::string sealed = seal(record);
    std::filesystem::copy(test::source_path("tests/eval/records/store_v1"), store_,
                          std::filesystem::copy_options::recursive);
    Json whole = runs_json("show " + runs_json("list")[0]["digest"].get<std::string>());
    whole.erase("digest");  // So that a changed run is still taken.
    const std::string baseline = R"({"device":"cpu","problems":[{"name":"gated_mlp","cases":[
        {"axes":{"batch_size":1,"seq_len":2},"baseline_us":3.5}]}]})";
    return {record.dump(),
            whole.dump(),
            page_of(record),
            run_line(record, {{"id", "1"}, {"supersedesId", "2"}}) + workload_line(),
            page_of(record) + page_of(made_record(4)),
            made_score(0.5).dump(),
            trace_line("mine", 1, 1) + trace_line("other", 1, 2) +
                edited(edited(trace_line("other", 2, 2), "PASSED", "TIMEOUT"), "0.5", "NaN"),
            zstd_frame(workload_line()) + zstd_frame(run_line(record), 1),
            sealed.substr(sealed.find('\n') + 1),
            safetensors_of(R"({"a":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]},)"
                           R"("b":{"dtype":"F64","shape":[],"data_offsets":[8,16]}})",
                           16),
            baseline};
  }
};

TEST_F(Fuzz, SeedsAreTaken) {
  const char* corpus = std::getenv("SOLKERN_FUZZ_CORPUS");
  int number = 0;
  for (const std::string& seed : seeds()) {
    EXPECT_TRUE(feed_readers(seed, root_)) << seed;
    if (corpus != nullptr) test::write_file(format_text("{}/seed-{}", corpus, ++number), seed);
  }
}

TEST_F(Fuzz, WhatOnceWentWrongIsRefusedCleanly) {
  const std::string long_text(5000, '9');
  for (const std::string& bytes :
       {std::string("{\"device\":\"c\xFFu\"}"), "{\"device\":" + long_text + "}",
        R"({"device":")" + long_text + "\"}", safetensors_of("{\"" + long_text + "\":3}", 0)}) {
    EXPECT_FALSE(feed_readers(bytes, root_));
  }
}

TEST_F(Fuzz, MutatedFilesAreTakenOrRefusedCleanly) {
  const std::vector<std::string> pieces = {"",   "\"",   "{",    "]",    ",",    "\n", "\xFF",
                                           "-1", "1e99", "null", "\\u0", "\x1b", "0"};
  eval::Random random(7);
  for (const std::string& seed : seeds()) {
    for (int trial = 0; trial < 20; ++trial) {
      std::string bytes = seed;
      const int64_t position = random.below(std::ssize(bytes));
      const int64_t length = random.below(4);
      bytes.replace(position, length, pieces[random.below(std::ssize(pieces))]);
      EXPECT_NO_THROW(feed_readers(bytes, root_)) << bytes;
    }
  }
}

}  // namespace
}  // namespace solkern::records

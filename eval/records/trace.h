// What `sol-execbench -o FILE` writes: a line for each workload. The lines of one definition,
// solution and environment make one run.
#pragma once

#include <map>

#include "core/function_ref.h"
#include "records/samples.h"

namespace solkern::records {

// With quotes around NaN and Infinity, which Python writes as numbers although JSON has none such.
std::string quote_non_finite(std::string_view line);

// What a line says of its workload.
struct TracedCase {
  int64_t line = 0;
  std::string line_digest;
  std::string uuid;
  std::string workload_digest;
  std::string status;
  std::string timestamp;
  CaseSamples result;
};

struct TracedRun {
  Place place;  // Of its first line.
  std::string definition;
  std::string solution;
  std::string hardware;
  Json libraries = Json::object();
  std::map<std::string, TracedCase> cases;  // By UUID.
};

// Gathers the lines of one file.
class Traces {
 public:
  // Returns false for a workload that was not evaluated.
  bool add(const Field& line);
  // Calls `use` with the record of each run, and the place of its first line.
  void for_each_record(FunctionRef<void(const Json&, const Place&)> use) const;

 private:
  std::map<std::string, TracedRun> runs_;
};

}  // namespace solkern::records

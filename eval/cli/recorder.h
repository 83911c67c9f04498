#pragma once

#include "cli/json.h"
#include "records/recording/recording.h"

namespace solkern::cli {

// `bench --record`. If the store fails, a run goes to a file instead, and the benchmark goes on.
class Recorder {
 public:
  // Refuses what could not be recorded, before time is spent on it.
  Recorder(records::Store store, const Context& context);

  // Adds `digest` or `unrecorded_file` to the problem's JSON, and returns a line that says the
  // same.
  std::string record(const records::Benchmark& benchmark, Json& problem);
  // Throws if any run did not reach the store.
  void require_all_recorded() const;

 private:
  records::Store store_;
  std::string first_failure_;
  std::vector<std::string> files_;
};

}  // namespace solkern::cli

#include "cli/recorder.h"

#include "core/fail.h"
#include "io/atomic_file.h"
#include "records/digest.h"

namespace solkern::cli {

Recorder::Recorder(records::Store store, const Context& context) : store_(std::move(store)) {
  records::require_recordable(context, store_);
}

std::string Recorder::record(const records::Benchmark& benchmark, Json& problem) {
  const std::string record = records::make_record(benchmark);
  try {
    problem["digest"] = records::store_record(store_, record);
    return "recorded as " + problem["digest"].get<std::string>();
  } catch (const std::exception& error) {
    if (first_failure_.empty()) first_failure_ = error.what();
  }
  const std::string digest = records::digest_of_bytes(record);
  const std::string path = "solkern-run-" + digest.substr(digest.size() - 12) + ".json";
  try {
    eval::AtomicFile file(path);
    file.write(record.data(), record.size());
    file.commit();
  } catch (const Error& error) {
    return format_text("NOT RECORDED: {}", error.what());
  }
  problem["unrecorded_file"] = files_.emplace_back(path);
  return "NOT RECORDED, but saved as " + path;
}

void Recorder::require_all_recorded() const {
  if (first_failure_.empty()) return;
  if (files_.empty()) fail_system("{}", first_failure_);
  fail_system("{}. Keep the results with `solkern runs import {}`", first_failure_,
              join(files_, " "));
}

}  // namespace solkern::cli

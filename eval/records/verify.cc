#include "core/fail.h"
#include "records/digest.h"
#include "records/store.h"

namespace solkern::records {
namespace {

// A key that was printed before its workload arrived could not be checked on import.
void verify_printed_keys(Sealed& file, const Run& run, const WorkloadSummary& workload) {
  for (const char* source : {"page", "catalog"}) {
    const Field key = file[source]["comparisonKey"];
    if (key && !is_former_key(key.text(), run, workload)) {
      check_printed(key.place(), "comparison key", key.text(), run.comparison_key);
    }
  }
}

void verify_run(Store& store, const std::string& digest) {
  const std::optional<Run> run = store.run(digest);
  if (!run) return;
  store.open_sealed(Category::runs, digest, [&](Sealed& file) {
    file.members();
    check_record(file["run"], file["protocol"], file["environment"]);
    if (const auto& workload = store.workload(run->workload)) {
      verify_printed_keys(file, *run, *workload);
    }
    const Field parts = file["parts"];
    for (const auto& [part, category] :
         {std::pair("operation", Category::manifests), std::pair("workload", Category::manifests),
          std::pair("implementation", Category::manifests),
          std::pair("samples", Category::samples)}) {
      if (parts[part] && !store.has(category, read_digest(parts[part]))) {
        store.note_damage(
            store.path_of(category, parts[part].text()),
            format_text("it is missing: the {} of run {}", part, short_digest(digest)));
      }
    }
  });
}

}  // namespace

size_t verify(Store& store) {
  size_t files = 0;
  const auto each = [&](Category category, FunctionRef<void(const std::string&)> check) {
    for (const std::string& digest : store.digests(category)) {
      check(digest);
      ++files;
    }
  };
  each(Category::runs, [&](const std::string& digest) { verify_run(store, digest); });
  each(Category::manifests, [&](const std::string& digest) { store.manifest(digest); });
  each(Category::samples, [&](const std::string& digest) { store.cases(digest); });
  files += store.digests(Category::attestations).size();
  for (const auto& [run, attestations] : store.attestations()) {
    if (store.has(Category::runs, run)) continue;
    store.note_damage(store.path_of(Category::runs, run),
                      "it is missing: an attestation names this run");
  }
  const std::filesystem::path format = store.folder() / kFormatFile;
  if (std::error_code ignored; !std::filesystem::exists(format, ignored)) {
    if (files == 0 && store.damage().empty()) {
      fail_argument("there is no store of runs in {:?}", store.folder().native());
    }
    store.note_damage(format, "it is missing");
  }
  return files;
}

}  // namespace solkern::records

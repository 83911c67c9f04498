#include "core/text.h"
#include "records/digest.h"
#include "records/store.h"

namespace solkern::records {
namespace {

// A key that was printed before its workload arrived could not be checked on import.
void verify_printed_keys(Sealed& file, const Run& run) {
  if (run.comparison_key.empty()) return;
  for (const char* source : {"page", "catalog"}) {
    if (const Field key = file[source]["comparisonKey"]) {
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
    verify_printed_keys(file, *run);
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
  each(Category::attestations, [&](const std::string& digest) { store.attestations_of(digest); });
  const std::filesystem::path format = store.folder() / kFormatFile;
  if (files > 0 && !std::filesystem::exists(format)) store.note_damage(format, "it is missing");
  return files;
}

}  // namespace solkern::records

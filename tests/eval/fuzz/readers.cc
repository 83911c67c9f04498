#include "eval/fuzz/readers.h"

#include <fstream>
#include <sstream>

#include "core/fail.h"
#include "io/safetensors.h"
#include "records/digest.h"
#include "records/import.h"
#include "records/listing.h"
#include "records/report/comparison.h"
#include "timing/baseline.h"

namespace solkern::records {
namespace {

bool is_taken(FunctionRef<void()> read) {
  constexpr size_t kLongestMessage = 1000;
  try {
    read();
    return true;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.kind() != ErrorKind::invalid_argument) throw;
    if (message.size() > kLongestMessage || !is_utf8(message) || printable(message) != message) {
      fail_system("not a short line of text: {:?}", message);
    }
    return false;
  }
}

ImportCounts import_bytes(const std::string& bytes, const std::filesystem::path& folder) {
  Store store(folder);
  Importer importer(store);
  std::istringstream input(bytes);
  importer.read(input, "input");
  return importer.commit();
}

void require_harmless(const std::string& printed) {
  if (!is_utf8(printed) || printable(printed, /*kept=*/"\n") != printed) {
    fail_system("not fit for a terminal: {:?}", printed);
  }
}

void use_store(const std::filesystem::path& folder) {
  Store store(folder);
  verify(store);
  if (!store.damage().empty()) fail_system("imported damage: {}", store.damage().begin()->second);
  const Ranking ranking = rank_store(store);
  require_harmless(list_text(ranking) + list_json(ranking) + problems_text(ranking));
  for (const Group& group : ranking.groups()) {
    const Details details(store, ranking, group.back());
    for (const Run* other : {&ranking.groups().front().front(), &group.front()}) {
      const Details beside(store, ranking, *other);
      const RunComparison comparison(details, beside);
      require_harmless(comparison.text() + json_text(comparison.json()));
    }
    require_harmless(show_text(details) + show_json(details));
    if (import_bytes(show_json(details), folder).added > 0) fail_system("its digest changed");
  }
}

bool feed_importer(const std::string& bytes, const std::filesystem::path& folder) {
  std::filesystem::remove_all(folder);
  if (!is_taken([&] { import_bytes(bytes, folder); })) return false;
  use_store(folder);
  const ImportCounts again = import_bytes(bytes, folder);
  if (again.added + again.manifests > 0) fail_system("importing twice changed the store");
  return true;
}

// With the right checksum, as only a deliberate edit would have.
void read_as_sealed(const std::string& bytes) {
  Sealed file(format_text("{{\"checksum\":\"{}\"\n{}", digest_of_bytes(bytes), bytes), {"input"});
  check_record(file["run"], file["protocol"], file["environment"]);
  file.members();
}

void read_as_safetensors(const std::filesystem::path& path) {
  eval::SafetensorsReader file(path);
  is_taken([&] { file.read("a").view(); });
  is_taken([&] { file.read("b").view(); });
}

}  // namespace

bool feed_readers(const std::string& bytes, const std::filesystem::path& scratch) {
  const std::filesystem::path path = scratch / "input";
  std::ofstream(path, std::ios::binary) << bytes;
  return feed_importer(bytes, scratch / "store") || is_taken([&] { read_as_sealed(bytes); }) ||
         is_taken([&] { read_as_safetensors(path); }) ||
         is_taken([&] { const eval::Baseline times(path, DeviceKind::cpu); });
}

}  // namespace solkern::records

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  solkern::records::feed_readers({data, size}, std::filesystem::current_path());
  return 0;
}

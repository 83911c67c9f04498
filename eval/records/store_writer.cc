#include "records/store_writer.h"

#include "core/fail.h"
#include "records/digest.h"

namespace solkern::records {

StoreWriter::StoreWriter(const Store& store) : batch_(store.folder()) {
  const std::string path = batch_.path_of(kFormatFile);
  if (!std::filesystem::exists(path)) {
    batch_.add(kFormatFile, format_file_text());
  } else if (bytes_of(kFormatFile) != format_file_text()) {
    Place{path}.fail("the store's format is unknown. If it is version 1, delete this file");
  }
}

std::string StoreWriter::bytes_of(const std::string& name) const {
  const std::string path = batch_.path_of(name);
  try {
    return std::filesystem::exists(path) ? read_bytes(path, kLargestStoredFile) : "";
  } catch (const Error&) {
    return {};
  }
}

Json StoreWriter::members_of(const std::string& name, const char* manifest,
                             const std::string& digest) const {
  std::string bytes = bytes_of(name);
  if (bytes.empty()) return {};
  try {
    Json members = Sealed(std::move(bytes), {name}).members();
    return digest_of_manifest(member_at(members, manifest)) == digest ? members : Json();
  } catch (const Error&) {
    return {};
  }
}

void StoreWriter::stage(const std::string& name, const std::string& bytes) {
  if (bytes.size() > kLargestStoredFile) {
    fail_argument("a file of the store may be at most {} MiB, and {} would have {} bytes",
                  kLargestStoredFile >> 20, name, bytes.size());
  }
  batch_.add(name, bytes);
}

Change StoreWriter::add_run(const std::string& digest, const Json& members) {
  const std::string name = file_name(Category::runs, digest);
  const Json known = members_of(name, "run", digest);
  if (known.is_null()) {
    stage(name, seal(members));
    return Change::added;
  }
  // Facts are merged one by one, so that an older export does not undo a retraction.
  Json merged = known;
  for (const char* facts : {"page", "catalog", "parts"}) {
    if (members.contains(facts)) merged[facts].update(members[facts]);
  }
  if (merged == known) return Change::unchanged;
  stage(name, seal(merged));
  return Change::updated;
}

Change StoreWriter::add_manifest(const std::string& digest, const Json& manifest) {
  const std::string name = file_name(Category::manifests, digest);
  if (!members_of(name, "manifest", digest).is_null()) return Change::unchanged;
  Json members;
  members["manifest"] = manifest;
  stage(name, seal(members));
  return Change::added;
}

std::string StoreWriter::add_hashed(Category category, const Json& content) {
  const std::string bytes = canonical(content);
  std::string digest = digest_of_bytes(bytes);
  const std::string name = file_name(category, digest);
  if (bytes_of(name) != bytes) stage(name, bytes);
  return digest;
}

}  // namespace solkern::records

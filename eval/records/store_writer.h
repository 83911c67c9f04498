#pragma once

#include "records/files.h"
#include "records/store.h"

namespace solkern::records {

enum class Change { added, updated, unchanged };

// Adds to a store, and replaces any damaged file that it has a good copy of. It locks the store
// for its lifetime, and nothing is visible until commit().
class StoreWriter {
 public:
  explicit StoreWriter(const Store& store);

  // `members` are those of a run's file. If the run is there, it keeps its manifests and gains the
  // rest.
  Change add_run(const std::string& digest, const Json& members);
  Change add_manifest(const std::string& digest, const Json& manifest);
  // For samples and attestations. Returns the digest.
  std::string add_hashed(Category category, const Json& content);
  void commit() { batch_.commit(); }

 private:
  // Each gives nothing for a file that is absent or damaged.
  std::string bytes_of(const std::string& name) const;
  Json members_of(const std::string& name, const char* manifest, const std::string& digest) const;

  // Refuses a file that would be too large to read back.
  void stage(const std::string& name, const std::string& bytes);

  FileBatch batch_;
};

}  // namespace solkern::records

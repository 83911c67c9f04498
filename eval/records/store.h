// A folder of files named by digest. docs/records.md describes its format.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "core/function_ref.h"
#include "records/run.h"
#include "records/samples.h"
#include "records/sealed.h"

namespace solkern::records {

inline constexpr int kStoreVersion = 1;
inline constexpr const char* kFormatFile = "format.json";
// Canonical numbers can be five times as long as those that were imported.
inline constexpr size_t kLargestStoredFile = 6 * kLargestDocument;

// The store's folders. Files in the first two carry a checksum, and the rest hash to their names.
enum class Category { runs, manifests, samples, attestations };

// Relative to the store.
std::string file_name(Category category, std::string_view digest);
std::string format_file_text();

struct Attestation {
  std::string run;
  std::string kind;  // "reproduction" or "note"
  std::string note;
  std::string author;
  std::string at;
};
Json attestation_json(const Attestation& attestation);

// Reads a store. A damaged file is noted in damage(), and otherwise treated as absent.
class Store {
 public:
  // A folder that is not there is an empty store. One of a later format is refused.
  explicit Store(std::filesystem::path folder);

  const std::filesystem::path& folder() const { return folder_; }
  std::string path_of(Category category, std::string_view digest) const;
  bool has(Category category, std::string_view digest) const;
  std::vector<std::string> digests(Category category);

  // Without its rank, and not yet marked as superseded.
  std::optional<Run> run(const std::string& digest);
  // Every run whose file is sound.
  std::vector<Run> runs();
  // The whole of a run's file: its three manifests, and what a page and the catalog said of it.
  Json record(const std::string& digest);
  // Each gives null if it is absent.
  Json manifest(const std::string& digest);
  Json samples(const std::string& digest);
  std::vector<CaseSamples> cases(const std::string& digest);
  // These three read a file only once, however many runs ask.
  const std::optional<WorkloadSummary>& workload(const std::string& digest);
  const ImplementationSummary& implementation(const std::string& digest);
  bool has_samples(const std::string& digest);
  // By the digest of their run, oldest first.
  const std::map<std::string, std::vector<Attestation>>& attestations();

  // Calls `use` with a file, if it is there. An error from either counts as damage to that file.
  void open_sealed(Category category, const std::string& digest, FunctionRef<void(Sealed&)> use);
  void note_damage(const std::string& path, const std::string& cause);
  // A message for each path.
  const std::map<std::string, std::string>& damage() const { return damage_; }
  std::map<std::string, std::string> take_damage() { return std::exchange(damage_, {}); }

 private:
  void check_format();
  void open_file(const std::string& path, FunctionRef<void(std::string)> use);
  void open_hashed(Category category, const std::string& digest,
                   FunctionRef<void(const Field&)> use);
  void open_manifest(const std::string& digest, FunctionRef<void(const Field&)> use);
  std::string operation_name(const std::string& digest);

  std::filesystem::path folder_;
  std::map<std::string, std::string> damage_;
  std::map<std::string, Setting> settings_;
  std::map<std::string, std::optional<WorkloadSummary>> workloads_;
  std::map<std::string, ImplementationSummary> implementations_;
  std::map<std::string, bool> sound_samples_;
  std::map<std::string, std::string> comparison_keys_;
  std::map<std::string, std::string> operation_names_;
  std::optional<std::map<std::string, std::vector<Attestation>>> attestations_;
};

// Recomputes everything in every file, so that damage() is complete. Returns how many files it
// read. Fails, as bad input, if there is no store.
size_t verify(Store& store);

}  // namespace solkern::records

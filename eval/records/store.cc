#include "records/store.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "records/digest.h"
#include "records/files.h"
#include "records/plain_text.h"

namespace solkern::records {

namespace fs = std::filesystem;

namespace {

const char* category_name(Category category) {
  constexpr std::array<const char*, 4> kNames = {"runs", "manifests", "samples", "attestations"};
  return kNames[static_cast<size_t>(category)];
}

// A path that cannot be looked at counts as there, so that reading it reports why.
bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() != fs::file_type::not_found;
}

void check_name(const Field& content, const std::string& name, const std::string& digest) {
  if (name != digest)
    content.fail("it is misnamed or edited: its content has the digest " + digest);
}

void read_publication(Sealed& file, Run& run) {
  const Field page = file["page"];
  if (const Field rank = page["rank"]) run.published_rank = rank.number();
  if (run.source.name.empty()) run.source.name = page["implementation"].text_or("");
  const Field catalog = file["catalog"];
  run.catalog_id = catalog["id"].text_or("");
  run.supersedes_id = catalog["supersedesId"].text_or("");
  run.is_retracted = static_cast<bool>(catalog["retractedAt"]);
}

}  // namespace

std::string file_name(Category category, std::string_view digest) {
  return category_name(category) + ("/" + hex_of(digest)) + ".json";
}

std::string format_file_text() {
  return format_text("{{\"format\":\"solkern-runs\",\"version\":{}}}\n", kStoreVersion);
}

Json attestation_json(const Attestation& attestation) {
  Json json;
  json["run"] = attestation.run;
  json["kind"] = attestation.kind;
  json["note"] = attestation.note;
  json["author"] = attestation.author.empty() ? Json() : Json(attestation.author);
  json["at"] = attestation.at;
  return json;
}

Store::Store(fs::path folder) : folder_(std::move(folder)) {
  std::error_code ignored;
  if (folder_.empty() || (is_there(folder_) && !fs::is_directory(folder_, ignored))) {
    fail_argument("the store {:?} is not a folder", folder_.native());
  }
  check_format();
}

void Store::check_format() {
  const std::string path = folder_ / kFormatFile;
  double version = kStoreVersion;
  open_file(path, [&](const std::string& bytes) {
    version = Document(bytes, {path, 1}).root()["version"].number();
    if (bytes != format_file_text()) Place{path}.fail("it is damaged or edited");
  });
  if (version > kStoreVersion) {
    Place{path}.fail(format_text("the store has format version {}, and this solkern reads up to {}",
                                 version, kStoreVersion));
  }
}

std::string Store::path_of(Category category, std::string_view digest) const {
  return folder_.native() + "/" + file_name(category, digest);
}

bool Store::has(Category category, std::string_view digest) const {
  return is_there(path_of(category, digest));
}

std::vector<std::string> Store::digests(Category category) {
  const fs::path folder = folder_ / category_name(category);
  std::vector<std::string> found;
  if (!is_there(folder)) return found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string stem = entry.path().stem();
    const std::string digest = std::string(kDigestPrefix) + stem;
    if (is_digest(digest) && entry.path().native().ends_with(".json")) {
      found.push_back(digest);
    } else if (!stem.starts_with('.')) {  // File managers leave hidden files.
      note_damage(entry.path(), "its name is not a digest");
    }
  }
  if (error) note_damage(folder, error.message());
  std::sort(found.begin(), found.end());
  return found;
}

void Store::note_damage(const std::string& path, const std::string& cause) {
  damage_.emplace(path, format_text("{:?}: {}", path, cause));
}

void Store::open_file(const std::string& path, FunctionRef<void(std::string)> use) {
  try {
    use(read_bytes(path, kLargestStoredFile));
  } catch (const Error& error) {
    if (is_there(path)) damage_.emplace(path, error.what());
  }
}

void Store::open_sealed(Category category, const std::string& digest,
                        FunctionRef<void(Sealed&)> use) {
  const std::string path = path_of(category, digest);
  open_file(path, [&](std::string bytes) {
    Sealed file(std::move(bytes), {path});
    use(file);
  });
}

void Store::open_hashed(Category category, const std::string& digest,
                        FunctionRef<void(const Field&)> use) {
  if (digest.empty()) return;
  const std::string path = path_of(category, digest);
  open_file(path, [&](const std::string& bytes) {
    if (digest_of_bytes(bytes) != digest) {
      Place{path}.fail("it is damaged or edited: its bytes do not hash to its name");
    }
    use(Document(bytes, {path, 1}).root());
  });
}

void Store::open_manifest(const std::string& digest, FunctionRef<void(const Field&)> use) {
  open_sealed(Category::manifests, digest, [&](Sealed& file) {
    const Field manifest = file["manifest"];
    check_name(manifest, digest, check_manifest(manifest, ""));
    use(manifest);
  });
}

std::optional<Run> Store::run(const std::string& digest) {
  std::optional<Run> found;
  open_sealed(Category::runs, digest, [&](Sealed& file) {
    const Field manifest = file["run"];
    Run run = read_run(manifest);
    check_name(manifest, digest, run.digest);
    const std::string shared = run.protocol + run.environment;
    if (!settings_.contains(shared)) {
      settings_.emplace(shared,
                        check_record(manifest, file["protocol"], file["environment"]).setting);
    }
    apply_setting(run, settings_.at(shared));
    run.source = implementation(run.implementation);
    read_publication(file, run);
    found = std::move(run);
  });
  if (!found) return found;
  if (const std::optional<WorkloadSummary>& summary = workload(found->workload)) {
    std::string& key = comparison_keys_[found->group() + found->metric()];
    if (key.empty()) key = comparison_key(*found, *summary);
    found->comparison_key = key;
    found->workload_size = summary->size;
    if (found->problem.empty()) found->problem = operation_name(summary->operation);
  }
  if (found->problem.empty()) found->problem = "unknown";
  return found;
}

std::vector<Run> Store::runs() {
  constexpr size_t kWorthThreads = 500;
  const std::vector<std::string> names = digests(Category::runs);
  std::vector<Run> sound(names.size());
  // Not cpu::parallel_for, whose flushing of denormals could change a digest.
#pragma omp parallel if (names.size() > kWorthThreads)
  {
    Store reader = *this;  // With caches of its own.
#pragma omp for schedule(dynamic, 16)
    for (size_t i = 0; i < names.size(); ++i) {
      if (std::optional<Run> one = reader.run(names[i])) sound[i] = std::move(*one);
    }
#pragma omp critical
    damage_.merge(reader.damage_);
  }
  std::erase_if(sound, [](const Run& one) { return one.digest.empty(); });
  return sound;
}

std::string Store::operation_name(const std::string& digest) {
  const auto [entry, is_new] = operation_names_.try_emplace(digest);
  if (is_new) {
    const Json operation = manifest(digest);
    for (const char* path : {"metadata/name", "metadata/title"}) {
      const Json& name = member_at(operation, path);
      if (name.is_string()) entry->second = clipped(problem_named(name), kLongestName);
    }
  }
  return entry->second;
}

Json Store::record(const std::string& digest) {
  Json members;
  open_sealed(Category::runs, digest, [&](Sealed& file) { members = file.members(); });
  return members;
}

Json Store::manifest(const std::string& digest) {
  Json found;
  open_manifest(digest, [&](const Field& manifest) { found = manifest.object(); });
  return found;
}

Json Store::samples(const std::string& digest) {
  Json found;
  open_hashed(Category::samples, digest, [&](const Field& root) { found = root.object(); });
  return found;
}

std::vector<CaseSamples> Store::cases(const std::string& digest) {
  std::vector<CaseSamples> found;
  open_hashed(Category::samples, digest, [&](const Field& root) { found = read_samples(root); });
  return found;
}

const std::optional<WorkloadSummary>& Store::workload(const std::string& digest) {
  const auto [entry, is_new] = workloads_.try_emplace(digest);
  std::optional<WorkloadSummary>& summary = entry->second;
  if (is_new) {
    open_manifest(digest, [&](const Field& manifest) {
      if (manifest["kind"].text().starts_with("Workload")) summary = read_workload(manifest);
    });
  }
  return summary;
}

const ImplementationSummary& Store::implementation(const std::string& digest) {
  const auto [entry, is_new] = implementations_.try_emplace(digest);
  ImplementationSummary& summary = entry->second;
  if (is_new && has(Category::manifests, digest)) {
    open_manifest(digest, [&](const Field& manifest) { summary = read_implementation(manifest); });
  }
  return summary;
}

bool Store::has_samples(const std::string& digest) {
  const auto [entry, is_new] = sound_samples_.try_emplace(digest);
  if (is_new) entry->second = !samples(digest).is_null();
  return entry->second;
}

const std::map<std::string, std::vector<Attestation>>& Store::attestations() {
  if (attestations_) return *attestations_;
  std::multimap<std::string, Attestation> by_time;
  for (const std::string& digest : digests(Category::attestations)) {
    open_hashed(Category::attestations, digest, [&](const Field& root) {
      const Attestation one{read_digest(root["run"]), root["kind"].text(), root["note"].text(),
                            root["author"].text_or(""), root["at"].text()};
      by_time.emplace(one.at, one);
    });
  }
  attestations_.emplace();
  for (const auto& [time, one] : by_time) (*attestations_)[one.run].push_back(one);
  return *attestations_;
}

}  // namespace solkern::records

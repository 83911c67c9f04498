#include "records/import.h"

#include <array>
#include <cerrno>
#include <cstring>

#include "core/fail.h"
#include "records/digest.h"
#include "records/page.h"

namespace solkern::records {
namespace {

constexpr int kRecordWrappers = 1;   // {"run": manifest}
constexpr int kCatalogWrappers = 3;  // {"row": {"manifest": {"run": manifest}}}
constexpr std::string_view kBlank = " \t\r\n";

[[noreturn]] void fail_too_large(const Place& place) {
  place.fail("a manifest may be at most 1 MiB, and a page, record or catalog line 8 MiB");
}

// Holds one line at a time, and stops reading one that is too long.
class LineReader {
 public:
  LineReader(std::istream& input, const std::string& file) : input_(input), place_{file} {}

  bool next() {
    line_.clear();
    ++place_.line;
    std::array<char, 4096> piece{};
    do {
      input_.clear(input_.rdstate() & ~std::ios::failbit);
      input_.getline(piece.data(), piece.size());
      if (input_.bad()) Place{place_.file}.fail(std::strerror(errno));
      line_.append(piece.data(), input_.gcount() - (input_.good() ? 1 : 0));
      if (line_.size() > kLargestDocument) fail_too_large(place_);
    } while (input_.fail() && !input_.eof());
    if (place_.line == 1 && line_.starts_with("\xEF\xBB\xBF")) line_.erase(0, 3);
    return !line_.empty() || !input_.eof();
  }

  // Moves to the next line that is not blank.
  bool next_with_text() {
    while (next()) {
      if (line_.find_first_not_of(kBlank) != std::string::npos) return true;
    }
    return false;
  }

  // From this line to the end.
  std::string rest() {
    std::string text = line_;
    while (next()) {
      text.append("\n").append(line_);
      if (text.size() > kLargestDocument) fail_too_large(place_);
    }
    return text;
  }

  const std::string& line() const { return line_; }
  const Place& place() const { return place_; }

 private:
  std::istream& input_;
  Place place_;
  std::string line_;
};

// A first line that mentions a table but is broken gets the catalog's error.
bool opens_catalog(const LineReader& lines) {
  return lines.line().find("\"table\"") != std::string::npos &&
         Document(lines.line(), lines.place(), kCatalogWrappers).root()["table"];
}

void check_field(const Field& printed, std::string_view what, const std::string& computed) {
  if (printed) check_printed(printed.place(), what, read_digest(printed), computed);
}

Run check_record(const Field& record) {
  return check_record(record["run"], record["protocol"], record["environment"]);
}

}  // namespace

void Importer::read(std::istream& input, const std::string& file) {
  LineReader lines(input, file);
  if (!lines.next_with_text()) Place{file, 1}.fail("it is empty");
  const Place start = lines.place();
  const char first = lines.line()[lines.line().find_first_not_of(kBlank)];
  if (first != '{' && first != '[') {
    read_saved_page(std::string(start.line - 1, '\n') + lines.rest(), file);
  } else if (opens_catalog(lines)) {
    do {
      read_catalog_line(Document(lines.line(), lines.place(), kCatalogWrappers).root());
    } while (lines.next_with_text());
  } else {
    read_record(lines.rest(), start);
  }
}

std::string Importer::read_record(std::string_view text, const Place& start) {
  const Document document(text, start, kRecordWrappers);
  const Field record = document.root();
  const Run run = check_record(record);
  check_field(record["digest"], "run digest", run.digest);
  add_run(record, run, "parts", add_parts(record, run));
  if (const Field key = record["comparison_key"]) {
    unchecked_keys_.push_back({key.place(), read_digest(key), run});
  }
  return run.digest;
}

Json Importer::add_parts(const Field& record, const Run& run) {
  const Field spec = record["run"]["spec"];
  Json parts = Json::object();
  if (const Field workload = record["workload"]) {
    parts["workload"] = add_manifest(workload, "Workload", spec["workloadDigest"]);
    if (record["operation"]) {
      parts["operation"] = add_manifest(record["operation"], "OperationSpec",
                                        workload["spec"]["operationSpecDigest"]);
    }
  }
  if (record["implementation"]) {
    parts["implementation"] = add_manifest(record["implementation"], "ImplementationRevision",
                                           spec["implementationDigest"]);
  }
  if (const Field samples = record["samples"]) {
    read_samples(samples);
    if (run.samples.empty()) samples.fail("the run names no raw samples");
    check_printed(samples.place(), "digest of the raw samples", run.samples,
                  writer_.add_hashed(Category::samples, samples.object()));
    parts["samples"] = run.samples;
  }
  return parts;
}

void Importer::read_saved_page(std::string_view text, const std::string& file) {
  const Page page = read_page(text, file);
  const Document document(page.record, page.record_place, kRecordWrappers,
                          Document::Extent::first_value);
  const Run run = check_record(document.root());
  check_printed(page.digest_place, "run digest", page.digest, run.digest);
  add_run(document.root(), run, "page", page.facts);
  unchecked_keys_.push_back({page.key_place, page.comparison_key, run});
}

void Importer::read_catalog_line(const Field& line) {
  const std::string& table = line["table"].text();
  const Field row = line["row"];
  if (table == "benchmark_runs") {
    read_catalog_run(row);
  } else if (table == "workloads") {
    add_manifest(row["manifest"], "Workload", row["workloadDigest"]);
  } else if (table == "operations") {
    add_manifest(row["manifest"], "OperationSpec", row["semanticDigest"]);
  } else {
    ++counts_.skipped[table];
  }
}

void Importer::read_catalog_run(const Field& row) {
  const Run run = check_record(row["manifest"]);
  check_printed(row.place(), "run digest", read_digest(row["runDigest"]), run.digest);
  check_field(row["protocolKey"], "protocolKey", run.protocol);
  check_field(row["environmentKey"], "environmentKey", run.environment);
  if (const auto workload = workloads_.find(run.workload); workload != workloads_.end()) {
    check_field(row["correctnessKey"], "correctnessKey", workload->second.correctness);
  }
  Json facts = Json::object();
  for (const char* key :
       {"id", "publishedAt", "comparisonKey", "supersedesId", "retractedAt", "retractionReason"}) {
    if (row[key]) facts[key] = row[key].text();
  }
  add_run(row["manifest"], run, "catalog", facts);
  if (const Field printed = row["comparisonKey"]) {
    PrintedKey key{printed.place(), read_digest(printed), run};
    if (!check_key(key)) unchecked_keys_.push_back(std::move(key));
  }
}

std::string Importer::add_manifest(const Field& manifest, std::string_view kind,
                                   const Field& printed) {
  std::string digest = check_manifest(manifest, kind);
  check_printed(printed.place(), format_text("{} digest", kind), read_digest(printed), digest);
  if (kind == "Workload") workloads_.emplace(digest, read_workload_keys(manifest));
  if (writer_.add_manifest(digest, manifest.object()) == Change::added) ++counts_.manifests;
  return digest;
}

void Importer::add_run(const Field& record, const Run& run, const char* source, const Json& facts) {
  Json members;
  for (const char* name : {"run", "protocol", "environment"}) members[name] = record[name].object();
  if (!facts.empty()) members[source] = facts;
  switch (writer_.add_run(run.digest, members)) {
    case Change::added: ++counts_.added; break;
    case Change::updated: ++counts_.updated; break;
    case Change::unchanged: ++counts_.unchanged; break;
  }
}

bool Importer::check_key(const PrintedKey& key) {
  const auto imported = workloads_.find(key.run.workload);
  const std::optional<WorkloadKeys> workload =
      imported != workloads_.end() ? imported->second : store_.workload_keys(key.run.workload);
  if (workload) {
    check_printed(key.place, "comparison key", key.printed, comparison_key(key.run, *workload));
  }
  return workload.has_value();
}

ImportCounts Importer::commit() {
  for (const PrintedKey& key : unchecked_keys_) check_key(key);
  writer_.commit();
  return counts_;
}

}  // namespace solkern::records

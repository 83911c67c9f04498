#include "records/import.h"

#include "core/fail.h"
#include "records/digest.h"
#include "records/trace.h"

namespace solkern::records {
namespace {

constexpr int kRecordWrappers = 1;   // {"run": manifest}
constexpr int kCatalogWrappers = 3;  // {"row": {"manifest": {"run": manifest}}}

enum class Format { pages, record, catalog, traces };

// By the first line. One that is broken gets the error of the format that it mentions.
Format format_of(const LineReader& lines) {
  const std::string& line = lines.line();
  const char first = line[line.find_first_not_of(kBlank)];
  if (first != '{' && first != '[') return Format::pages;
  for (const auto& [key, format] :
       {std::pair("table", Format::catalog), std::pair("definition", Format::traces)}) {
    if (line.find(format_text("\"{}\"", key)) != std::string::npos && first == '{' &&
        Document(quote_non_finite(line), lines.place(), kCatalogWrappers).root()[key]) {
      return format;
    }
  }
  return Format::record;
}

void check_field(const Field& printed, std::string_view what, const std::string& computed) {
  if (printed) check_printed(printed.place(), what, read_digest(printed), computed);
}

Run check_record(const Field& record) {
  Run run = check_record(record["run"], record["protocol"], record["environment"]);
  read_result(record["run"]["spec"],
              run);  // Fails for a malformed result, which the line above forgives.
  return run;
}

}  // namespace

void Importer::read(std::istream& input, const std::string& file) {
  LineReader lines(input, file);
  if (!lines.next_with_text()) Place{file, 1}.fail("it is empty");
  const Place start = lines.place();
  switch (format_of(lines)) {
    case Format::pages:
      read_pages(lines.rest(), start, [&](const Page& page) { add_page(page); });
      break;
    case Format::record: read_record(lines.rest(), start); break;
    case Format::catalog:
      do {
        read_catalog_line(Document(lines.line(), lines.place(), kCatalogWrappers).root());
      } while (lines.next_with_text());
      break;
    case Format::traces: read_traces(lines); break;
  }
}

void Importer::read_traces(LineReader& lines) {
  Traces traces;
  do {
    if (!traces.add(Document(quote_non_finite(lines.line()), lines.place()).root())) {
      ++counts_.skipped["traces without an evaluation"];
    }
  } while (lines.next_with_text());
  traces.for_each_record(
      [&](const Json& record, const Place& place) { read_record(canonical(record), place); });
}

std::string Importer::read_record(std::string_view text, const Place& start) {
  const Document document(text, start, kRecordWrappers);
  const Field record = document.root();
  if (record["definition"] && !record["run"]) record.fail("each trace must be on one line");
  const Run run = check_record(record);
  check_field(record["digest"], "run digest", run.digest);
  add_run(record, run, "parts", add_parts(record, run));
  if (const Field key = record["comparison_key"]) {
    unchecked_keys_.push_back({key.place(), read_digest(key), run, /*is_ours=*/true});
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

void Importer::add_page(const Page& page) {
  const Run run = check_record(page.record->root());
  check_printed(page.digest_place, "run digest", page.digest, run.digest);
  add_run(page.record->root(), run, "page", page.facts);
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
  check_depth(manifest);
  check_printed(printed.place(), format_text("{} digest", kind), read_digest(printed), digest);
  if (kind == "Workload") workloads_.emplace(digest, read_workload(manifest));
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
  const std::optional<WorkloadSummary> workload =
      imported != workloads_.end() ? imported->second : store_.workload(key.run.workload);
  if (workload && !(key.is_ours && is_former_key(key.printed, key.run, *workload))) {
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

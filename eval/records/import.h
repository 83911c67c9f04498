#pragma once

#include <istream>
#include <map>

#include "records/line_reader.h"
#include "records/page.h"
#include "records/store_writer.h"

namespace solkern::records {

struct ImportCounts {
  int64_t added = 0;  // These three count runs.
  int64_t updated = 0;
  int64_t unchanged = 0;
  int64_t manifests = 0;                   // New operations, workloads and implementations.
  std::map<std::string, int64_t> skipped;  // Rows of the catalog by table, and traces.
};

// Checks what it reads and adds it to a store. An error, or no commit(), leaves the store as it
// was.
class Importer {
 public:
  explicit Importer(Store& store) : store_(store), writer_(store) {}

  // Run pages, a record's JSON, a catalog or traces, told apart by their content.
  void read(std::istream& input, const std::string& file);
  // Returns the run's digest.
  std::string read_record(std::string_view text, const Place& start);
  ImportCounts commit();

 private:
  // A catalog may list a run before the workload that its key needs.
  struct PrintedKey {
    Place place;
    std::string printed;
    Run run;
    bool is_ours = false;  // From `runs show --json`.
  };

  void add_page(const Page& page);
  void read_traces(LineReader& lines);
  void read_catalog_line(const Field& line);
  void read_catalog_run(const Field& row);
  // `printed` is its digest according to the source. Returns the computed one.
  std::string add_manifest(const Field& manifest, std::string_view kind, const Field& printed);
  Json add_parts(const Field& record, const Run& run);
  void add_run(const Field& record, const Run& run, const char* source, const Json& facts);
  // Returns false if the check must wait for a later row.
  bool check_key(const PrintedKey& key);

  Store& store_;
  StoreWriter writer_;
  ImportCounts counts_;
  std::map<std::string, WorkloadSummary> workloads_;
  std::vector<PrintedKey> unchecked_keys_;
};

}  // namespace solkern::records

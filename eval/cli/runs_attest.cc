#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/store_option.h"
#include "records/digest.h"
#include "records/ranking.h"
#include "records/recording/attest.h"

namespace solkern::cli {
namespace {

struct AttestOptions {
  std::string run;
  std::string note;
  std::string author;
  bool reproduced = false;
};

void attest_run(records::Store& store, const AttestOptions& options, bool as_json) {
  const records::Ranking ranking = rank_store(store);
  records::Attestation attestation{.run = find_run(store, ranking, options.run).digest,
                                   .kind = options.reproduced ? "reproduction" : "note",
                                   .note = options.note,
                                   .author = options.author,
                                   .at = {}};
  attest(store, attestation);
  if (as_json) {
    print_record_json(attestation_json(attestation));
  } else {
    fmt::print("Added a {} to run {}.\n", attestation.kind, records::short_digest(attestation.run));
  }
}

}  // namespace

void add_runs_attest_command(CLI::App& runs) {
  const auto options = std::make_shared<AttestOptions>();
  CLI::App& command = add_store_command(
      runs, "attest", "Add a note or a reproduction to a run",
      [options](records::Store& store, bool as_json) { attest_run(store, *options, as_json); });
  add_run_argument(command, options->run);
  command.add_option("--note", options->note, "What you saw")->required();
  command.add_flag("--reproduced", options->reproduced, "It is a reproduction, not only a note");
  command.add_option("--author", options->author, "Who says so")->type_name("NAME");
}

}  // namespace solkern::cli

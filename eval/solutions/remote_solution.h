// The command's side: it has cases run in the process that holds a solution.
#pragma once

#include "solutions/messages.h"
#include "solutions/worker_process.h"

namespace solkern::solutions {

struct SolutionOptions {
  std::string solution;  // "file.py::function" or "solution.json"
  // In place of that: a socket to a Python process that started the command, and holds a function.
  int socket = -1;
  double time_limit = 600;  // In seconds, for loading it and for each case.

  bool is_given() const { return !solution.empty() || socket >= 0; }
};

class RemoteSolution {
 public:
  // Loads the solution. One that cannot be found or read is an Error.
  RemoteSolution(SolutionOptions options, LoadRequest request);

  // Nothing if it did not build. Every case then has that verdict.
  const std::optional<Loaded>& loaded() const { return loaded_; }
  // A process that has crashed or hung is replaced for the next case.
  eval::CaseResult run(const eval::Case& which);
  void send_report(const std::string& report) const;

 private:
  bool is_own_process() const { return options_.socket < 0; }
  Channel channel() const {
    return Channel(is_own_process() ? worker_.value().socket() : options_.socket);
  }
  void start();
  // Throws a Breakdown, with `status` if the process ends.
  Message ask(const Message& request, const char* status);

  SolutionOptions options_;
  LoadRequest request_;
  std::optional<WorkerProcess> worker_;
  std::optional<Loaded> loaded_;
  std::optional<eval::Breakdown> failure_to_load_;
};

}  // namespace solkern::solutions

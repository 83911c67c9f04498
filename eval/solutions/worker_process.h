#pragma once

#include <sys/types.h>

#include <string>

namespace solkern::solutions {

// $SOLKERN_PYTHON, which the package's `solkern` sets, or else python3.
std::string python_program();

// A Python process that holds a solution. It ends with this object, or with this process, and what
// it prints goes to standard error.
class WorkerProcess {
 public:
  explicit WorkerProcess(const std::string& solution);
  ~WorkerProcess();
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  int socket() const { return socket_; }
  // Gives it a moment to end by itself, and then ends it with all that it has started. Returns how
  // it ended: "signal 11 (Segmentation fault)".
  std::string stop(double grace_seconds);

 private:
  pid_t process_ = 0;
  int socket_ = -1;
};

}  // namespace solkern::solutions

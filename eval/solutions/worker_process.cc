#include "solutions/worker_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/fail.h"
#include "timing/stopwatch.h"

namespace solkern::solutions {

std::string python_program() {
  const char* named = std::getenv("SOLKERN_PYTHON");
  return named != nullptr ? named : "python3";
}

WorkerProcess::WorkerProcess(const std::string& solution) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    fail_system("cannot make a socket: {}", std::strerror(errno));
  const std::string python = python_program();
  const std::string its_end = std::to_string(ends[1]);
  std::fflush(stdout);
  process_ = fork();
  if (process_ == 0) {
    setsid();  // So that its compilers end with it.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    fcntl(ends[1], F_SETFD, 0);
    execlp(python.c_str(), python.c_str(), "-u", "-m", "solkern._solutions", its_end.c_str(),
           solution.c_str(), nullptr);
    _exit(127);
  }
  if (process_ < 0) fail_system("cannot start a process: {}", std::strerror(errno));
  close(ends[1]);
  socket_ = ends[0];
}

WorkerProcess::~WorkerProcess() {
  constexpr double kSecondsToCleanUp = 10;
  if (process_ > 0) stop(kSecondsToCleanUp);
}

std::string WorkerProcess::stop(double grace_seconds) {
  close(socket_);
  siginfo_t ending{};
  for (const eval::Stopwatch stopwatch; stopwatch.seconds() < grace_seconds; usleep(10'000)) {
    if (waitid(P_PID, process_, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid != 0)
      break;
  }
  kill(-process_, SIGKILL);
  waitid(P_PID, std::exchange(process_, 0), &ending, WEXITED);
  return ending.si_code == CLD_EXITED
             ? format_text("exit status {}", ending.si_status)
             : format_text("signal {} ({})", ending.si_status, strsignal(ending.si_status));
}

}  // namespace solkern::solutions

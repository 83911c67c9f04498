#include "runtime/host_access.h"

#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "runtime/simulator.h"

namespace ptxsim {
namespace {

struct sigaction earlier_action;

// The source line of an address in the program itself, or nothing.
std::string source_line_of(const void* code) {
  Dl_info info;
  link_map* object = nullptr;
  if (dladdr1(code, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0 ||
      object->l_name[0] != '\0') {
    return {};
  }
  const std::string command = text("addr2line -e /proc/{}/exe {:#x} 2>/dev/null", getpid(),
                                   reinterpret_cast<uintptr_t>(code) - object->l_addr);
  std::array<char, 1024> line{};
  if (std::FILE* output = popen(command.c_str(), "r")) {
    if (std::fscanf(output, "%1023[^\n]", line.data()) != 1) line[0] = '\0';
    pclose(output);
  }
  return line[0] == '?' ? "" : line.data();
}

// The signal comes from the faulting access itself and the program then ends, so it is safe enough
// to allocate here.
void on_segmentation_fault(int signal, siginfo_t* info, void* /*context*/) {
  const Simulator& simulator = Simulator::instance();
  const auto address = reinterpret_cast<uint64_t>(info->si_addr);
  if (!simulator.memory.is_device_address(address)) {
    sigaction(signal, &earlier_action, nullptr);
    return;  // The access runs again, and faults again.
  }
  Report report{Fault::host_access, "the host touched " + simulator.memory.describe(address)};
  if (!simulator.last_kernel.empty()) report.kernel = simulator.last_kernel + " ran last";
  report.thread = text("host thread {}", gettid());
  std::array<void*, 8> frames{};
  const int count = backtrace(frames.data(), frames.size());
  constexpr int kHandlersFrames = 2;
  for (int i = kHandlersFrames; i < count && report.source_line.empty(); ++i) {
    report.source_line = source_line_of(frames[i]);
  }
  if (report.source_line.empty()) report.source_line = "an unknown line (compile with -g)";
  std::fputs(report.text().c_str(), stderr);
  _exit(kReportExitStatus);
}

}  // namespace

void report_host_accesses() {
  struct sigaction action {};
  action.sa_sigaction = on_segmentation_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, &earlier_action);
}

}  // namespace ptxsim

#include "runtime/simulator.h"

#include <cxxabi.h>
#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "runtime/contexts.h"
#include "runtime/cubin.h"
#include "runtime/fat_binary.h"
#include "runtime/host_access.h"

namespace ptxsim {
namespace {

constexpr size_t kMostKeptLaunches = 10000;

Dim3 to_dim3(dim3 shape) { return {shape.x, shape.y, shape.z}; }

void fail_if_reports_remain() {
  const size_t count = Simulator::instance().reports.size();
  if (count == 0) return;
  std::fflush(nullptr);
  std::fprintf(stderr, "ptxsim: failing, because of the %zu reports above\n", count);
  std::_Exit(kReportExitStatus);
}

}  // namespace

thread_local cudaError_t Simulator::last_error = cudaSuccess;

std::string Function::name() const {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : symbol;
}

// Never destroyed, since other static destructors may still free device memory.
Simulator& Simulator::instance() {
  static auto* const simulator = new Simulator();
  return *simulator;
}

Simulator::Simulator() {
  mallopt(M_TRIM_THRESHOLD, INT_MAX);  // Or each block faults its memory in anew.
  mallopt(M_MMAP_THRESHOLD, 1 << 25);
  reset();
  report_host_accesses();
  std::atexit(fail_if_reports_remain);
}

void Simulator::reset() {
  device = Device::from_environment();
  const char* seed = std::getenv("PTXSIM_SEED");
  seed_ = seed != nullptr ? std::strtoull(seed, nullptr, 0) : 0;
  prints_counts_ = std::getenv("PTXSIM_COUNTS") != nullptr;
  sticky_error_ = last_error = cudaSuccess;
  for (auto& [address, function] : functions) function = {function.binary, function.symbol};
  for (Binary& binary : binaries) binary = {binary.wrapper};
  memory.release_all();
  streams = {};
  launch_order_ = {};
  call_meter.reset();
}

Function& Simulator::load(const void* host_function) {
  require_context();
  const auto found = functions.find(host_function);
  if (found == functions.end()) throw Stop(Fault::refused_launch, "the function is not a kernel");
  Function& function = found->second;
  if (function.kernel) return function;
  try {
    Binary& binary = *function.binary;
    if (!binary.module) binary.module = parse_module(find_ptx(binary.wrapper, device->capability));
    function.kernel = decode_kernel(*binary.module, function.symbol, memory, binary.globals);
  } catch (Stop& stop) {
    stop.report.kernel = function.name();
    throw;
  }
  return function;
}

int64_t Function::dynamic_shared_limit() const {
  return most_dynamic_shared.value_or(Device::kSharedWithoutOptIn - kernel->static_shared_bytes);
}

cudaError_t Simulator::launch(const void* host_function, const Configuration& configuration,
                              void** arguments) {
  const Function& function = load(host_function);
  const Kernel& kernel = *function.kernel;
  Grid grid{kernel,
            memory,
            to_dim3(configuration.grid),
            to_dim3(configuration.block),
            static_cast<int64_t>(configuration.shared_bytes),
            std::vector<std::byte>(kernel.parameter_bytes),
            configuration.cluster,
            configuration.may_start_early,
            device->has_clusters() ? &launch_order_ : nullptr};
  for (const Kernel::Parameter& parameter : kernel.parameters) {
    std::memcpy(&grid.parameters[parameter.offset], *arguments++, parameter.bytes);
  }
  return streams.enqueue(configuration.stream, [this, &function, grid] { run(function, grid); });
}

void Simulator::run(const Function& function, Grid grid) {
  const Kernel& kernel = grid.kernel;
  last_kernel = function.name();
  std::optional<LaunchMeter> meter;
  try {
    device->check_launch(grid, function.dynamic_shared_limit());
    if (call_meter) grid.meter = &meter.emplace(call_meter->meter_for(grid));
    launch_order_.begin_launch(grid.may_start_early);
    const int64_t size = volume(grid.cluster_shape);
    const int64_t resident = device->resident_clusters(
        volume(grid.block_shape), kernel.static_shared_bytes + grid.dynamic_shared_bytes, size);
    run_grid(grid, resident * size, seed_++);
  } catch (Stop& stop) {
    stop.report.kernel = last_kernel;
    if (stop.report.source_line.empty())
      stop.report.source_line = kernel.module->describe(kernel.entry->line);
    throw;
  }
  record(grid);
  if (!call_meter) return;
  const std::string_view cubin = find_cubin(function.binary->wrapper, device->capability);
  call_meter->add(grid, last_kernel, registers_in_cubin(cubin, function.symbol));
}

void Simulator::record(const Grid& grid) {
  Launch launch{last_kernel, volume(grid.shape)};
  std::map<std::pair<int, int>, Counts> by_line;
  for (size_t pc = 0; pc < grid.counts.size(); ++pc) {
    const SourceLine line = grid.kernel.entry->instructions[pc].kernel_line;
    by_line[{line.file, line.line}] += grid.counts[pc];
    launch.counts += grid.counts[pc];
  }
  std::string printed =
      text("ptxsim: {}\n  {} blocks, {}\n", launch.kernel, launch.blocks, launch.counts.text());
  for (const auto& [line, counts] : by_line) {
    const std::string place = grid.kernel.module->describe({line.first, line.second});
    launch.by_line[place] += counts;
    if (counts.bank_conflicts > 0 || counts.sector_efficiency() < 1) {
      printed += text("  {}: {}\n", place, counts.text());
    }
  }
  if (prints_counts_) std::fputs(printed.c_str(), stderr);
  if (launches.size() == kMostKeptLaunches) launches.erase(launches.begin());
  launches.push_back(std::move(launch));
}

cudaError_t Simulator::add_report(const Report& report) {
  std::fputs(report.text().c_str(), stderr);
  reports.push_back(report);
  if (report.fault == Fault::unsupported) return cudaErrorInvalidPtx;
  if (report.thread.empty())
    return cudaErrorInvalidValue;  // The call was refused, and did nothing.
  if (report.fault == Fault::out_of_bounds) return sticky_error_ = cudaErrorIllegalAddress;
  if (report.fault == Fault::misaligned) return sticky_error_ = cudaErrorMisalignedAddress;
  return sticky_error_ = cudaErrorLaunchFailure;
}

std::vector<Report> take_reports() {
  const std::scoped_lock lock(Simulator::instance().mutex);
  return std::exchange(Simulator::instance().reports, {});
}

std::vector<Launch> take_launches() {
  const std::scoped_lock lock(Simulator::instance().mutex);
  return std::exchange(Simulator::instance().launches, {});
}

void start_bound(std::optional<int64_t> sampled_blocks) {
  Simulator& simulator = Simulator::instance();
  const std::scoped_lock lock(simulator.mutex);
  simulator.call_meter.emplace(*simulator.device, sampled_blocks);
}

Bound take_bound() {
  const std::scoped_lock lock(Simulator::instance().mutex);
  const std::optional<CallMeter> meter = std::exchange(Simulator::instance().call_meter, {});
  return meter ? meter->bound() : Bound{};
}

}  // namespace ptxsim

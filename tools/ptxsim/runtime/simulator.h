// The state behind the CUDA runtime's functions. Every call completes before it returns, so all
// streams are in order, and calls from several host threads take turns.
#pragma once

#include <cuda_runtime_api.h>

#include <list>
#include <map>
#include <mutex>
#include <optional>

#include "bound/call_meter.h"
#include "checks/report.h"
#include "execution/grid.h"
#include "runtime/device.h"
#include "runtime/streams.h"

namespace ptxsim {

// One translation unit's device code.
struct Binary {
  const void* wrapper;
  std::optional<Module> module{};
  Globals globals{};
};

struct Function {
  Binary* binary;
  std::string symbol;
  std::optional<Kernel> kernel{};
  std::optional<int64_t> most_dynamic_shared{};  // Once the program has set it.

  std::string name() const;
  int64_t dynamic_shared_limit() const;
};

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
  Dim3 cluster = {1, 1, 1};
  bool may_start_early = false;
};

class Simulator {
 public:
  static Simulator& instance();

  // Runs one call of the API. A Stop becomes a report and an error, and any error is remembered.
  template <class Body>
  static cudaError_t call(Body body) {
    Simulator& simulator = instance();
    const std::scoped_lock lock(simulator.mutex);
    cudaError_t error = simulator.sticky_error_;
    try {
      if (error == cudaSuccess) error = body(simulator);
    } catch (const Stop& stop) {
      error = simulator.add_report(stop.report);
    } catch (const std::bad_alloc&) {
      error = cudaErrorMemoryAllocation;
    }
    if (error != cudaSuccess) last_error = error;
    return error;
  }

  // Success, unless a kernel has faulted.
  static cudaError_t status() {
    return call([](Simulator&) { return cudaSuccess; });
  }

  // Decodes it on first use. Throws a Stop if it is not a kernel, or cannot be simulated.
  Function& load(const void* host_function);

  cudaError_t launch(const void* host_function, const Configuration& configuration,
                     void** arguments);
  // Frees all memory, clears errors and reads the environment again.
  void reset();

  static thread_local cudaError_t last_error;
  std::mutex mutex;
  std::optional<Device> device;
  DeviceMemory memory;
  Streams streams;
  std::list<Binary> binaries;
  std::map<const void*, Function> functions;
  std::vector<Report> reports;
  std::vector<Launch> launches;
  std::string last_kernel;
  std::optional<CallMeter> call_meter;  // From start_bound() to take_bound().

 private:
  Simulator();

  cudaError_t add_report(const Report& report);
  void run(const Function& function, Grid grid);
  void record(const Grid& grid);

  LaunchOrder launch_order_;
  uint64_t seed_ = 0;
  bool prints_counts_ = false;
  // As on a GPU, a fault in a kernel fails every later call.
  cudaError_t sticky_error_ = cudaSuccess;
};

}  // namespace ptxsim

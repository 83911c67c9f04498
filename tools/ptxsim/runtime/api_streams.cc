// The runtime's functions for streams, events and graphs.
#include <chrono>

#include "runtime/simulator.h"

using namespace ptxsim;

namespace {

// An event holds the host's time, so what it measures is how long the simulation took.
using Clock = std::chrono::steady_clock;

Clock::time_point& time_of(cudaEvent_t event) {
  return *reinterpret_cast<Clock::time_point*>(event);
}

cudaError_t wait() {
  return Simulator::call(
      [](Simulator& simulator) { return simulator.streams.require_no_capture(); });
}

template <class Object, class Handle>
cudaError_t create(Handle* handle, Object object = {}) {
  *handle = reinterpret_cast<Handle>(new Object(std::move(object)));
  return Simulator::status();
}

template <class Object, class Handle>
cudaError_t destroy(Handle handle) {
  delete reinterpret_cast<Object*>(handle);
  return Simulator::status();
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return create<char>(stream); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy<char>(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return wait(); }
cudaError_t cudaDeviceSynchronize() { return wait(); }

cudaError_t cudaEventCreate(cudaEvent_t* event) { return create<Clock::time_point>(event); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy<Clock::time_point>(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Simulator::call([&](Simulator& simulator) {
    return simulator.streams.enqueue(stream, [event] { time_of(event) = Clock::now(); });
  });
}

cudaError_t cudaEventQuery(cudaEvent_t) { return wait(); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  return Simulator::status();
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return Simulator::call(
      [&](Simulator& simulator) { return simulator.streams.begin_capture(stream); });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return Simulator::call([&](Simulator& simulator) {
    *status = simulator.streams.is_capturing(stream) ? cudaStreamCaptureStatusActive
                                                     : cudaStreamCaptureStatusNone;
    return cudaSuccess;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, Streams::capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* handle) {
  return Simulator::call([&](Simulator& simulator) {
    std::unique_ptr<Graph> graph;
    const cudaError_t status = simulator.streams.end_capture(stream, graph);
    *handle = reinterpret_cast<cudaGraph_t>(graph.release());
    return status;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long) {
  return create<Graph>(instance, *reinterpret_cast<const Graph*>(graph));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  return Simulator::call([&](Simulator& simulator) {
    return simulator.streams.enqueue(stream, [graph = *reinterpret_cast<const Graph*>(instance)] {
      for (const Work& work : graph) work();
    });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy<Graph>(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) { return destroy<Graph>(instance); }

}  // extern "C"

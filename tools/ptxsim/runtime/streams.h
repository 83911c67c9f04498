// Work on a stream runs at once, unless the stream is being captured into a graph.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <vector>

namespace ptxsim {

using Work = std::function<void()>;
using Graph = std::vector<Work>;

class Streams {
 public:
  cudaError_t enqueue(cudaStream_t stream, Work work);

  cudaError_t begin_capture(cudaStream_t stream);
  cudaError_t end_capture(cudaStream_t stream, std::unique_ptr<Graph>& graph);
  bool is_capturing(cudaStream_t stream) const { return graph_ && stream == captured_; }
  // For calls that a capture forbids, such as waiting. One of them spoils the capture.
  cudaError_t require_no_capture();
  // For calls that it forbids unless the thread has relaxed its mode, such as cudaMalloc.
  cudaError_t require_unsafe_call_allowed() {
    return capture_mode == cudaStreamCaptureModeRelaxed ? cudaSuccess : require_no_capture();
  }

  static inline thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

 private:
  cudaStream_t captured_ = nullptr;
  std::unique_ptr<Graph> graph_;
  bool is_spoiled_ = false;
};

}  // namespace ptxsim

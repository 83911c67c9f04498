#include "runtime/streams.h"

#include <utility>

namespace ptxsim {

// Unlike the driver, it takes work on any other stream as a mistake during a capture.
cudaError_t Streams::enqueue(cudaStream_t stream, Work work) {
  if (is_capturing(stream)) {
    graph_->push_back(std::move(work));
    return cudaSuccess;
  }
  const cudaError_t status = require_no_capture();
  if (status == cudaSuccess) work();
  return status;
}

cudaError_t Streams::begin_capture(cudaStream_t stream) {
  if (stream == nullptr || graph_) return cudaErrorStreamCaptureUnsupported;
  captured_ = stream;
  graph_ = std::make_unique<Graph>();
  is_spoiled_ = false;
  return cudaSuccess;
}

cudaError_t Streams::end_capture(cudaStream_t stream, std::unique_ptr<Graph>& graph) {
  if (!is_capturing(stream)) return cudaErrorIllegalState;
  graph = std::move(graph_);
  if (!is_spoiled_) return cudaSuccess;
  graph.reset();
  return cudaErrorStreamCaptureInvalidated;
}

cudaError_t Streams::require_no_capture() {
  if (!graph_) return cudaSuccess;
  is_spoiled_ = true;
  return cudaErrorStreamCaptureUnsupported;
}

}  // namespace ptxsim

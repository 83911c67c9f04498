#include "cuda/captured_call.h"

#include <exception>

namespace solkern::test {

using cuda::check;

CapturedCall::CapturedCall(Context& context, const std::function<void()>& call) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream), "make a stream");
  stream_.reset(stream, cudaStreamDestroy);
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "begin a capture");
  context.set_stream(stream);
  std::exception_ptr failure;
  try {
    call();
  } catch (const Error&) {
    failure = std::current_exception();
  }
  context.set_stream(nullptr);
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream, &graph), "end a capture");
  const std::shared_ptr<CUgraph_st> owner(graph, cudaGraphDestroy);
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiate(&instance, graph, 0), "instantiate a graph");
  instance_.reset(instance, cudaGraphExecDestroy);
  if (failure) std::rethrow_exception(failure);
}

void CapturedCall::run() const {
  check(cudaGraphLaunch(instance_.get(), stream_.get()), "launch a graph");
  check(cudaStreamSynchronize(stream_.get()), "run a graph");
}

}  // namespace solkern::test

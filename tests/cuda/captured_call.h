#pragma once

#include <functional>
#include <memory>

#include "cuda/runtime/api.h"
#include "solkern/context.h"

namespace solkern::test {

// A graph of whatever a call queues on its context, which gets a stream of its own meanwhile.
class CapturedCall {
 public:
  CapturedCall(Context& context, const std::function<void()>& call);

  // Waits for it.
  void run() const;

 private:
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUgraphExec_st> instance_;
};

}  // namespace solkern::test

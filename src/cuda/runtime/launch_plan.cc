#include "cuda/runtime/launch_plan.h"

#include <bit>
#include <utility>

#include "core/call.h"
#include "core/fail.h"
#include "cuda/runtime/api.h"

namespace solkern::cuda {
namespace {

constexpr int kSharedWithoutOptIn = 48 * 1024;

const Setting kDependentLaunch("dependent_launch", {"off", "on"}, Bits::same);

// One kernel's launches may differ in size. A limit that followed each would fall under those that
// a graph holds, or that another thread is about to make.
void allow_all_shared_memory(const DeviceInfo& device, const void* function) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, function), "ask for a kernel's attributes");
  const auto most =
      static_cast<int>(device.shared_in_block) - static_cast<int>(attributes.sharedSizeBytes);
  if (attributes.maxDynamicSharedSizeBytes == most) return;
  check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
        "give a kernel its shared memory");
}

// Taking it and giving it back are steps on the stream, so neither waits and a graph can hold both.
class PooledWorkspace {
 public:
  PooledWorkspace(const Gpu& gpu, size_t size) : stream_(stream_of(gpu)) {
    check(cudaMallocFromPoolAsync(&memory_, size, static_cast<cudaMemPool_t>(gpu.pool.get()),
                                  stream_),
          "allocate the workspace");
  }
  ~PooledWorkspace() {
    if (memory_ != nullptr) static_cast<void>(cudaFreeAsync(memory_, stream_));  // While throwing.
  }
  PooledWorkspace(const PooledWorkspace&) = delete;
  PooledWorkspace& operator=(const PooledWorkspace&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(memory_); }
  void give_back() {
    check(cudaFreeAsync(std::exchange(memory_, nullptr), stream_), "free the workspace");
  }

 private:
  cudaStream_t stream_;
  void* memory_ = nullptr;
};

}  // namespace

LaunchPlan::LaunchPlan(const Call& call, std::byte* workspace, bool launches)
    : op_(call.op()),
      gpu_(*call.context().state().gpu),
      arena_(workspace, kAlignment),
      launches_(launches) {}

size_t LaunchPlan::run(const Call& call, const CallShape& shape,
                       FunctionRef<void(LaunchPlan&)> body) {
  // Null means absent to the kernels, so even arrays that are only measured get an address.
  LaunchPlan measuring(call, std::bit_cast<std::byte*>(kAlignment), false);
  measuring.gpu_.tuning.start_call(call.op(), shape);
  body(measuring);
  const int64_t used = measuring.arena_.used();
  const auto size = static_cast<size_t>(used + kAlignment);  // Room to align it.
  if (!call.runs()) return size;

  const DeviceGuard guard(measuring.device().index);
  const auto run_in = [&](std::byte* workspace) {
    LaunchPlan plan(call, workspace, true);
    body(plan);
  };
  if (std::byte* supplied = call.supplied_workspace(size, kAlignment)) {
    run_in(supplied);
  } else if (used == 0) {
    run_in(std::bit_cast<std::byte*>(kAlignment));
  } else {
    PooledWorkspace pooled(measuring.gpu_, used);
    run_in(pooled.data());
    pooled.give_back();
  }
  return size;
}

const DeviceInfo& LaunchPlan::device() const { return gpu_.device; }

size_t LaunchPlan::choose(const Setting& setting, size_t preferred, Options usable) const {
  return gpu_.tuning.choose(setting, preferred, usable);
}

void LaunchPlan::fail_without_kernel(const Setting& kernels) const {
  fail_system("{}: none of the kernels of {} serves this call on {}", op_, kernels.name(),
              device().name);
}

MutableTensor LaunchPlan::take(DType dtype, const Extents& shape) {
  const int64_t elements = Tensor(nullptr, dtype, shape).elements();
  return {
      take<std::byte>(elements, size_of(dtype)), dtype, shape, {DeviceKind::cuda, device().index}};
}

bool LaunchPlan::chains_launches() const {
  return device().code_capability >= 90 && choose(kDependentLaunch, 1) == 1;
}

void LaunchPlan::launch(const void* function, int64_t blocks, int threads, int shared_bytes,
                        int blocks_in_cluster, const void* params) const {
  if (blocks > INT32_MAX) {
    fail_argument("{}: the tensors must need fewer than 2^31 blocks on CUDA, got {}", op_, blocks);
  }
  if (!launches_ || blocks == 0) return;
  if (shared_bytes > kSharedWithoutOptIn) allow_all_shared_memory(device(), function);
  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  // The first launch follows the caller's work in the usual way.
  if (std::exchange(follows_kernel_, true) && chains_launches()) {
    attributes.at(count).id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes.at(count++).val.programmaticStreamSerializationAllowed = 1;
  }
  if (blocks_in_cluster > 1) {
    attributes.at(count).id = cudaLaunchAttributeClusterDimension;
    attributes.at(count++).val.clusterDim = {static_cast<unsigned>(blocks_in_cluster), 1, 1};
  }
  const cudaLaunchConfig_t configuration{
      dim3(blocks),    dim3(threads),     static_cast<size_t>(shared_bytes),
      stream_of(gpu_), attributes.data(), count};
  void* argument = const_cast<void*>(params);
  check(cudaLaunchKernelExC(&configuration, function, &argument), "launch a kernel");
}

}  // namespace solkern::cuda

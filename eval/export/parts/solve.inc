// The end of a solution's host code. The library's sources precede it, with the problem's
// kParameters, kArguments, kRunOp, kWorkspaceSize, kOpNames and kTuningTables.
#include "core/checker.h"
#include "export/parts/solve.h"

namespace solkern {

// The CPU back end is left out.
int Context::threads() const { return 1; }

std::span<const std::string_view> cuda::op_names() { return kOpNames; }
std::span<const std::string_view> cuda::built_in_tables() { return kTuningTables; }

float eval::scalar(const Views& tensors, const std::string& name) {
  return *static_cast<const float*>(tensors.at(name).data());
}

namespace {

// Only the problem's own dtypes have kernels here. The op checks all the rest.
eval::Views by_name(std::span<const MutableTensor> arguments) {
  if (arguments.size() != std::size(kParameters))
    fail_argument("run takes {} arguments, got {}", std::size(kParameters), arguments.size());
  eval::Views tensors;
  for (const auto& [name, dtype, rank] : kParameters) {
    const MutableTensor& tensor = arguments[tensors.size()];
    if (tensor.dtype() != dtype || tensor.rank() != rank) {
      fail_argument("{} must be {} with {} axes, got {} {}", name, to_string(dtype), rank,
                    to_string(tensor.dtype()), to_string(tensor.shape()));
    }
    tensors[name] = tensor;
  }
  return tensors;
}

Context& context_on(Device device) {
  if (device.kind != DeviceKind::cuda) fail_argument("the tensors must be on a GPU");
  thread_local std::map<int, Context> contexts;
  if (!contexts.contains(device.index)) contexts.emplace(device.index, Context::cuda(device.index));
  return contexts.at(device.index);
}

}  // namespace
}  // namespace solkern

void solkern_solve(std::span<const solkern::MutableTensor> arguments, void* stream,
                   solkern::FunctionRef<void*(size_t)> allocate) {
  using namespace solkern;
  const auto args = kArguments(by_name(arguments));
  Context& context = context_on(arguments.front().device());
  context.set_stream(stream);
  const size_t size = kWorkspaceSize(context, args);
  kRunOp(context, args, {allocate(size), size});
}

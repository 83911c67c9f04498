#pragma once

#include <cstddef>
#include <memory>

#include "contexts.h"
#include "placement.h"

namespace solkern::python {

// One call of an op from Python: its context, its tensors' views and its workspace.
class Call {
 public:
  explicit Call(Device device)
      : placement_(Placement::make(device)), lease_(placement_->device(), placement_->stream()) {}
  // On this tensor's device.
  explicit Call(const TorchTensor& tensor) : Call(view_of(tensor).device()) {}

  Context& context() { return lease_.context(); }
  MutableTensor view(nb::handle tensor) { return placement_->view(tensor); }

  // On the CPU there is none, and the context keeps its own: torch's allocator would map and clear
  // fresh pages on every call.
  template <class Size>
  Workspace workspace(Size size) {
    if (context().device().kind == DeviceKind::cpu) return {};
    const size_t bytes = size();
    return {placement_->allocate_workspace(bytes), bytes};
  }

  // Other Python threads run during `work`.
  template <class Work>
  void run(Work work) {
    {
      const nb::gil_scoped_release release;
      work();
    }
    placement_->finish();
  }

  template <class Args>
  void run(void (*op)(Context&, const Args&), const Args& args) {
    run([&] { op(context(), args); });
  }

  template <class Args>
  void run(void (*op)(Context&, const Args&, Workspace),
           size_t (*workspace_size)(const Context&, const Args&), const Args& args) {
    const Workspace memory = workspace([&] { return workspace_size(context(), args); });
    ask_for_huge_pages(args.output);
    run([&] { op(context(), args, memory); });
  }

 private:
  std::unique_ptr<Placement> placement_;
  ContextLease lease_;
};

}  // namespace solkern::python

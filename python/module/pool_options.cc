#include "pool_options.h"

namespace solkern::python {
namespace {

const Binding kPoolOptionsBinding([](nb::module_& module) {
  nb::class_<TorchPoolOptions>(module, "PoolOptions")
      .def(nb::init<TorchTensor, TorchTensor, TorchTensor, int64_t, TorchTensor, int64_t>(),
           nb::kw_only(), nb::arg("has_initial_state") = nb::none(),
           nb::arg("num_accepted_tokens") = nb::none(), nb::arg("final_indices") = nb::none(),
           nb::arg("checkpoint_every") = 0, nb::arg("checkpoint_indices") = nb::none(),
           nb::arg("pad_slot_id") = -1);
});

}  // namespace
}  // namespace solkern::python

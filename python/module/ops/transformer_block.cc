#include "solkern/transformer_block.h"

#include "../linear.h"

namespace solkern::python {
namespace {

struct TorchLayerNorm {
  TorchTensor weight;
  TorchTensor bias;

  LayerNorm view(Call& call) const {
    return {.weight = call.view(weight), .bias = call.view(bias)};
  }
};

struct TorchAttention {
  int64_t heads;
  TorchLinear query;
  TorchLinear key;
  TorchLinear value;
  TorchLinear out;
  TorchTensor key_mask;

  Attention view(Call& call) const {
    return {.heads = heads,
            .query = query.view(call),
            .key = key.view(call),
            .value = value.view(call),
            .out = out.view(call),
            .key_mask = call.view(key_mask)};
  }
};

void call_transformer_block(const TorchTensor& x, const TorchTensor& context,
                            const TorchLayerNorm& norm1, const TorchAttention& self_attention,
                            const TorchLayerNorm& norm2, const TorchAttention& cross_attention,
                            const TorchLayerNorm& norm3, const TorchLinear& gate,
                            const TorchLinear& up, const TorchLinear& down,
                            std::string_view activation, float norm_eps,
                            std::optional<std::string_view> precision, const TorchTensor& output) {
  Call call(output);
  call.run(transformer_block, transformer_block_workspace_size,
           {.x = call.view(x),
            .context = call.view(context),
            .norm1 = norm1.view(call),
            .self_attention = self_attention.view(call),
            .norm2 = norm2.view(call),
            .cross_attention = cross_attention.view(call),
            .norm3 = norm3.view(call),
            .gate = gate.view(call),
            .up = up.view(call),
            .down = down.view(call),
            .activation = parse_activation(activation),
            .norm_eps = norm_eps,
            .precision = parse_precision(precision),
            .output = call.view(output)});
}

const Binding kTransformerBlockBinding([](nb::module_& module) {
  nb::class_<TorchLayerNorm>(module, "LayerNorm")
      .def(nb::init<TorchTensor, TorchTensor>(), nb::kw_only(), nullable("weight"),
           nullable("bias"));
  nb::class_<TorchAttention>(module, "Attention")
      .def(nb::init<int64_t, TorchLinear, TorchLinear, TorchLinear, TorchLinear, TorchTensor>(),
           nb::kw_only(), nb::arg("heads"), nb::arg("query"), nb::arg("key"), nb::arg("value"),
           nb::arg("out"), nullable("key_mask"));
  module.def("transformer_block", call_transformer_block, nb::kw_only(), nullable("x"),
             nullable("context"), nb::arg("norm1"), nb::arg("self_attention"), nb::arg("norm2"),
             nb::arg("cross_attention"), nb::arg("norm3"), nb::arg("gate"), nb::arg("up"),
             nb::arg("down"), nb::arg("activation"), nb::arg("norm_eps"), nullable("precision"),
             nullable("output"));
});

}  // namespace
}  // namespace solkern::python

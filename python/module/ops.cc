// Each op takes its tensors and options in the order of its C++ arguments.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "core/fail.h"

namespace solkern::python {
namespace {

// Hands out a call's arguments one by one. Braced initialisers are evaluated in order.
class Arguments {
 public:
  explicit Arguments(const nb::args& all) : all_(all) {}

  MutableTensor tensor() { return view_of(next()); }

  template <class T>
  T value() {
    return nb::cast<T>(next());
  }

  bool flag() { return static_cast<bool>(nb::bool_(next())); }

  Linear linear() {
    const nb::handle weight = next();
    if (nb::isinstance<PackedWeight>(weight)) return {nb::cast<PackedWeight>(weight), tensor()};
    return {view_of(weight), tensor()};
  }

  LayerNorm norm() { return {tensor(), tensor()}; }
  Attention attention() {
    return {value<int64_t>(), linear(), linear(), linear(), linear(), tensor()};
  }
  LseBase lse_base() { return flag() ? LseBase::e : LseBase::two; }

  Activation activation() {
    const auto name = value<std::string_view>();
    if (name == "silu") return Activation::silu;
    if (name == "gelu") return Activation::gelu;
    if (name == "gelu_tanh") return Activation::gelu_tanh;
    fail_argument("activation must be silu, gelu or gelu_tanh, got {:?}", name);
  }

  std::optional<Precision> precision() {
    const auto name = value<std::optional<std::string_view>>();
    if (!name) return std::nullopt;
    if (name == "high") return Precision::high;
    if (name == "highest") return Precision::highest;
    fail_argument("precision must be None, high or highest, got {:?}", *name);
  }

 private:
  nb::handle next() { return all_[index_++]; }

  const nb::args& all_;
  size_t index_ = 0;
};

template <class Args>
void run(void (*op)(Context&, const Args&, Workspace),
         size_t (*workspace_size)(const Context&, const Args&), const Args& args) {
  Context& context = context_for(args.output.device());
  const TorchWorkspace workspace(context, [&] { return workspace_size(context, args); });
  ask_for_huge_pages(args.output);
  const nb::gil_scoped_release release;
  op(context, args, workspace.get());
}

template <class Args>
void run(void (*op)(Context&, const Args&), const Args& args) {
  Context& context = context_for(args.output.device());
  const nb::gil_scoped_release release;
  op(context, args);
}

void call_gated_delta_rule(Arguments a) {
  run(gated_delta_rule, gated_delta_rule_workspace_size,
      {.q = a.tensor(),
       .k = a.tensor(),
       .v = a.tensor(),
       .g = a.tensor(),
       .beta = a.tensor(),
       .scale = a.value<std::optional<float>>(),
       .l2_norm = a.flag(),
       .cu_seqlens = a.tensor(),
       .initial_state = a.tensor(),
       .output = a.tensor(),
       .final_state = a.tensor()});
}

void call_ssd_diagonal(Arguments a) {
  run(ssd_diagonal, ssd_diagonal_workspace_size,
      {.x = a.tensor(), .a = a.tensor(), .b = a.tensor(), .c = a.tensor(), .output = a.tensor()});
}

void call_ssd_scan(Arguments a) {
  run(ssd_scan, ssd_scan_workspace_size,
      {.x = a.tensor(),
       .dt = a.tensor(),
       .a = a.tensor(),
       .b = a.tensor(),
       .c = a.tensor(),
       .d = a.tensor(),
       .z = a.tensor(),
       .dt_bias = a.tensor(),
       .dt_softplus = a.flag(),
       .dt_min = a.value<float>(),
       .dt_max = a.value<float>(),
       .seq_idx = a.tensor(),
       .cu_seqlens = a.tensor(),
       .initial_state = a.tensor(),
       .output = a.tensor(),
       .final_state = a.tensor()});
}

void call_ssd_step(Arguments a) {
  run(ssd_step, {.x = a.tensor(),
                 .dt = a.tensor(),
                 .a = a.tensor(),
                 .b = a.tensor(),
                 .c = a.tensor(),
                 .d = a.tensor(),
                 .z = a.tensor(),
                 .dt_bias = a.tensor(),
                 .dt_softplus = a.flag(),
                 .state_indices = a.tensor(),
                 .state = a.tensor(),
                 .output = a.tensor()});
}

void call_mla_decode(Arguments a) {
  run(mla_decode, mla_decode_workspace_size,
      {.q_nope = a.tensor(),
       .q_pe = a.tensor(),
       .ckv_cache = a.tensor(),
       .kpe_cache = a.tensor(),
       .kv_indptr = a.tensor(),
       .kv_indices = a.tensor(),
       .kv_lens = a.tensor(),
       .sm_scale = a.value<float>(),
       .lse_base = a.lse_base(),
       .output = a.tensor(),
       .lse = a.tensor()});
}

void call_merge_attention(Arguments a) {
  run(merge_attention, {.outputs = a.tensor(),
                        .lses = a.tensor(),
                        .lse_base = a.lse_base(),
                        .output = a.tensor(),
                        .lse = a.tensor()});
}

void call_gated_mlp(Arguments a) {
  run(gated_mlp, gated_mlp_workspace_size,
      {.x = a.tensor(),
       .gate = a.linear(),
       .up = a.linear(),
       .down = a.linear(),
       .activation = a.activation(),
       .precision = a.precision(),
       .output = a.tensor()});
}

void call_transformer_block(Arguments a) {
  run(transformer_block, transformer_block_workspace_size,
      {.x = a.tensor(),
       .context = a.tensor(),
       .norm1 = a.norm(),
       .self_attention = a.attention(),
       .norm2 = a.norm(),
       .cross_attention = a.attention(),
       .norm3 = a.norm(),
       .gate = a.linear(),
       .up = a.linear(),
       .down = a.linear(),
       .activation = a.activation(),
       .norm_eps = a.value<float>(),
       .precision = a.precision(),
       .output = a.tensor()});
}

PackedWeight call_pack_weight(Arguments a) {
  const Tensor weight = a.tensor();
  const std::optional<Precision> precision = a.precision();
  Context& context = context_for(weight.device());
  const nb::gil_scoped_release release;
  return pack_weight(context, weight, precision);
}

}  // namespace

void bind_ops(nb::module_& module) {
  const nb::class_<PackedWeight> packed(module, "PackedWeight");
  const auto bind = [&](const char* name, auto call) {
    module.def(name, [call](const nb::args& all) { return call(Arguments(all)); });
  };
  bind("gated_delta_rule", call_gated_delta_rule);
  bind("ssd_diagonal", call_ssd_diagonal);
  bind("ssd_scan", call_ssd_scan);
  bind("ssd_step", call_ssd_step);
  bind("mla_decode", call_mla_decode);
  bind("merge_attention", call_merge_attention);
  bind("gated_mlp", call_gated_mlp);
  bind("transformer_block", call_transformer_block);
  bind("pack_weight", call_pack_weight);
}

}  // namespace solkern::python

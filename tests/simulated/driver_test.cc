// What the library does to the driver's state: contexts, threads and graph captures.
#include <thread>

#include "cuda/captured_call.h"
#include "problems/generate.h"
#include "problems/gpu.h"
#include "ptxsim_contexts.h"
#include "support/op_test.h"

namespace solkern::test {
namespace {

// The MLP's tensors on a device. On sm_90 and later its call begins by encoding tensor maps.
struct PlacedMlp {
  explicit PlacedMlp(int device) : context(Context::cuda(device)) {
    problem.constants.at("width") = 64;
    problem.constants.at("hidden") = 64;
    const bool is_hopper = eval::gpu_of(context)->device.architecture == "sm_90";
    eval::gpu_of(context)->tuning.force(is_hopper ? "gated_tile=wgmma128" : "gated_tile=tcgen128");
    for (eval::TensorSpec& spec : problem.inputs) spec.dtype = DType::float16;  // No conversion.
    problem.outputs.at(0).dtype = DType::float16;
    tensors = generate(problem, sizes_of(problem, {{1, 8}}), 0);
    placement = place(context, tensors);
    call = problem.bind(placement->views());
  }

  std::string failure() {
    const std::string& name = problem.outputs[0].name;
    placement->bring_back(name);
    const eval::Expected expected = problem.reference(views_of(tensors), eval::Random(0))[0];
    return compare(tensors.at(name).view(), expected, {1e-2, 1e-2, 2e-3}).failure;
  }

  Context context;
  eval::Problem problem = eval::find_problem("gated_mlp");
  eval::Tensors tensors;
  std::unique_ptr<eval::Placement> placement;
  eval::BoundCall call;
};

TEST(SimulatedDriver, ACallWorksOnAThreadThatHasNoContext) {
  PlacedMlp mlp(0);
  const Workspace workspace = mlp.placement->workspace(mlp.call.workspace_size(mlp.context));
  std::thread([&] { EXPECT_NO_THROW(mlp.call.run(mlp.context, workspace)); }).join();
  EXPECT_EQ(mlp.failure(), "");
}

TEST(SimulatedDriver, WorkOnOneDeviceCreatesNoContextOnAnother) {
  setenv("PTXSIM_DEVICES", "2", 1);
  ptxsim::take_context_uses(0);
  std::thread([] {
    PlacedMlp mlp(1);
    mlp.call.run(mlp.context, {});
    mlp.context.release_workspace();
  }).join();
  unsetenv("PTXSIM_DEVICES");
  EXPECT_EQ(ptxsim::take_context_uses(0), 0);
  EXPECT_GT(ptxsim::take_context_uses(1), 0);
}

TEST(SimulatedDriver, AContextCanBeMadeUsedAndDestroyedDuringACapture) {
  PlacedMlp mlp(0);
  const CapturedCall graph(mlp.context, [&] {
    Context first = Context::cuda(0, eval::gpu_of(mlp.context)->stream);
    mlp.call.run(first, {});
  });
  graph.run();
  EXPECT_EQ(mlp.failure(), "");
}

TEST(SimulatedDriver, PackingDuringACaptureSaysToCallOnceBefore) {
  PlacedMlp mlp(0);
  const Tensor weight = mlp.placement->views().at(mlp.problem.inputs.back().name);
  try {
    const CapturedCall graph(mlp.context, [&] { pack_weight(mlp.context, weight); });
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("call once before"), std::string::npos)
        << error.what();
  }
}

}  // namespace
}  // namespace solkern::test

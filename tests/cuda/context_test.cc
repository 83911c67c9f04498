#include "cuda/captured_call.h"
#include "problems/gpu.h"
#include "support/op_test.h"
#include "support/small_problems.h"
#include "timing/trial.h"

namespace solkern::test {
namespace {

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_cuda()) GTEST_SKIP() << "there is no GPU, so only the simulator runs the CUDA kernels";
  }
};

TEST_F(Cuda, NamesADeviceThatIsNotThere) {
  try {
    Context::cuda(99);
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::system);
    EXPECT_NE(std::string(error.what()).find("cannot use cuda:99"), std::string::npos);
  }
}

// With the context's own workspace, and with other inputs than at the capture, page table included.
TEST_F(Cuda, AGraphFollowsItsInputs) {
  Context context = Context::cuda();
  for (const eval::Problem& full : eval::problems()) {
    const eval::Problem problem = shrunk(full.name);
    const eval::Sizes sizes = sizes_of(problem, problem.cases[0]);
    eval::Tensors tensors = generate(problem, sizes, 1);
    const auto placement = place(context, tensors);
    const eval::Views views = placement->views();
    const CapturedCall graph(context, [&] { problem.bind(views).run(context, {}); });
    graph.run();

    const eval::Tensors others = generate(problem, sizes, 2);
    for (const eval::TensorSpec& spec : problem.inputs) {
      const eval::HostTensor& other = others.at(spec.name);
      if (spec.shape.empty()) continue;
      cuda::check(cudaMemcpy(views.at(spec.name).data(), other.data(), other.bytes(),
                             cudaMemcpyHostToDevice),
                  "copy an input");
    }
    graph.run();
    const std::string& name = problem.outputs[0].name;
    placement->bring_back(name);
    const eval::Expected expected = problem.reference(views_of(others), eval::Random(0))[0];
    EXPECT_EQ(compare(tensors.at(name).view(), expected, problem.tolerance).failure, "")
        << problem.name;
  }
}

TEST_F(Cuda, AGraphFollowsItsLengthsAndIndices) {
  Context context = Context::cuda();
  for (const auto& [name, axes] :
       {std::pair<const char*, std::vector<int64_t>>{"delta_drafts", {3, 1, 2}},
        {"ssd_drafts", {3, 2}},
        {"mla_drafts", {2, 130, 4}}}) {
    const eval::Problem& problem = eval::find_problem(name, eval::Suite::serving);
    const eval::Sizes sizes = sizes_of(problem, {axes});
    eval::Tensors tensors = generate(problem, sizes, 1);
    const auto placement = place(context, tensors);
    const eval::Views views = placement->views();
    const CapturedCall graph(context, [&] { problem.bind(views).run(context, {}); });
    graph.run();

    const eval::Tensors others = generate(problem, sizes, 2);
    if (others.contains("kv_lens")) others.at("kv_lens").set(0, 37);
    for (int64_t n = 0; n < 3 && others.contains("num_accepted_tokens"); ++n) {
      const int64_t before = reference::read_index(tensors.at("num_accepted_tokens").view(), n);
      others.at("num_accepted_tokens").set(n, static_cast<double>(before % 4 + 1));
    }
    for (const eval::TensorSpec& spec : problem.inputs) {
      const eval::HostTensor& other = others.at(spec.name);
      if (spec.shape.empty()) continue;
      const MutableTensor& to = views.at(spec.name == "initial_state" ? "final_state" : spec.name);
      cuda::check(cudaMemcpy(to.data(), other.data(), other.bytes(), cudaMemcpyHostToDevice),
                  "copy an input");
    }
    graph.run();
    placement->bring_back("output");
    const eval::Expected expected = problem.reference(views_of(others), eval::Random(0))[0];
    EXPECT_EQ(compare(tensors.at("output").view(), expected, problem.tolerance).failure, "")
        << name;
  }
}

// The solutions are our kernel, on the first call's copy of an input or after spoiling one.
TEST_F(Cuda, ASolutionMayNeitherKeepNorChangeAnInput) {
  Context context = Context::cuda();
  const eval::Problem problem = shrunk("mla_decode");
  const auto timer = eval::make_timer(context);
  const auto judge = [&](const std::function<void(eval::Views&)>& meddle) {
    eval::Problem solution = problem;
    solution.bind = [&](eval::Views tensors) {
      meddle(tensors);
      eval::BoundCall call = problem.bind(tensors);
      call.run = [run = call.run](Context& own, Workspace) { run(own, {}); };
      return call;
    };
    return run_trial(context, problem, problem.cases[0],
                     {.timer = timer.get(), .solution = &solution});
  };
  EXPECT_GT(judge([](eval::Views&) {}).solkern_us, 0);
  for (const char* name : {"q_nope", "ckv_cache"}) {
    cuda::DeviceMemory kept;
    const auto keep = [&](eval::Views& tensors) {
      MutableTensor& input = tensors.at(name);
      if (!kept) {
        kept = allocate(eval::gpu_of(context)->device, 2 * input.elements());
        cudaMemcpy(kept.get(), input.data(), 2 * input.elements(), cudaMemcpyDeviceToDevice);
      }
      input = {kept.get(), input.dtype(), input.shape(), input.device()};
    };
    EXPECT_TRUE(judge(keep).failed_when_timed) << name;
  }
  const auto spoil = [](eval::Views& tensors) { cudaMemset(tensors.at("q_pe").data(), 0, 8); };
  EXPECT_EQ(judge(spoil).status(), "policy_violation");
}

TEST_F(Cuda, ScoresTheBenchmarksCasesOnlyOnAB200WithAKnownClock) {
  Context context = Context::cuda();
  const eval::Problem problem = shrunk("mla_decode");
  struct FixedTimer : eval::Timer {
    eval::Protocol protocol() const override { return {"fixed", 0, 1, 1, 1}; }
    eval::Sample time(FunctionRef<void()> call, eval::Operands) override {
      call();
      return {40, 1, 1, clock_mhz};
    }
    double clock_mhz = 1965;
  } timer;
  const auto score_on = [&](const char* card, double baseline_us) {
    eval::gpu_of(context)->device.name = card;
    return run_trial(context, problem, {problem.cases[0].axes, baseline_us, 10}, {.timer = &timer})
        .score;
  };
  EXPECT_EQ(score_on("NVIDIA B200", 100).value_or(eval::ScoredCase{}).sol_score(), 0.75);
  EXPECT_FALSE(score_on("NVIDIA B200", 0));
  EXPECT_FALSE(score_on("NVIDIA H100 80GB HBM3", 100));
  timer.clock_mhz = 0;
  EXPECT_FALSE(score_on("NVIDIA B200", 100));
}

}  // namespace
}  // namespace solkern::test

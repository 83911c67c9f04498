// Exports each solution, builds it against torch, and runs its kernels as on a B200.
#include <dlfcn.h>

#include "core/text.h"
#include "cuda/runtime/api.h"
#include "export/parts/solve.h"
#include "problems/gpu.h"
#include "ptxsim.h"
#include "support/command_test.h"
#include "timing/trial.h"

namespace solkern::test {
namespace {

class ExportedSolution : public CommandTest {
 protected:
  // Returns the names of the kernels that ran.
  std::string check(const std::string& name, const std::vector<int64_t>& axes,
                    const eval::Sizes& constants) {
    eval::Problem problem = eval::find_problem(name);
    for (const auto& [constant, size] : constants) problem.constants.at(constant) = size;
    build(name);
    void* library = dlopen((folder_ / "simulated.so").c_str(), RTLD_NOW);
    if (library == nullptr) return dlerror();
    const auto solve = reinterpret_cast<decltype(&solkern_solve)>(dlsym(library, "solkern_solve"));

    Context context = Context::cuda();
    cuda::DeviceMemory workspace;
    problem.bind = [&](const eval::Views& tensors) {
      std::vector<MutableTensor> arguments;
      for (const auto* specs : {&problem.inputs, &problem.outputs}) {
        for (const eval::TensorSpec& spec : *specs) arguments.push_back(tensors.at(spec.name));
      }
      return eval::BoundCall{[](const Context&) { return size_t{1}; },
                             [&, arguments](Context&, Workspace) {
                               solve(arguments, eval::gpu_of(context)->stream,
                                     [&](size_t bytes) -> void* {
                                       workspace = allocate(eval::gpu_of(context)->device, bytes);
                                       return workspace.get();
                                     });
                             }};
    };
    ptxsim::take_launches();
    EXPECT_TRUE(run_trial(context, problem, {axes}, {}).passed());
    std::string kernels;
    for (const ptxsim::Launch& launch : ptxsim::take_launches()) kernels += launch.kernel;
    return kernels;
  }

  Outcome python(const std::string& arguments) {
    command_ = SOLKERN_PYTHON;
    return solkern(arguments);
  }

 private:
  void build(const std::string& name) {
    const Outcome exported = solkern("export " + name + " --output solution.json");
    ASSERT_EQ(exported.status, 0) << exported.err;
    const Outcome built =
        python(format_text("'{}/tests/eval/export/build_solution.py' solution.json . '{}' '{}'",
                           source_path("."), program("tests/solutions"), SOLKERN_CUTLASS));
    ASSERT_EQ(built.status, 0) << built.out << built.err;
  }
};

testing::AssertionResult has(const std::string& text, const std::string& part) {
  return testing::AssertionResult(text.find(part) != std::string::npos) << part << " in " << text;
}

TEST_F(ExportedSolution, SolvesTheDeltaRule) {
  EXPECT_TRUE(has(check("gated_delta_rule", {1, 131}, {{"key_heads", 2}, {"value_heads", 4}}),
                  "delta_warpgroup_scan"));
}

TEST_F(ExportedSolution, SolvesSsd) {
  EXPECT_TRUE(has(check("ssd_diagonal", {1, 1}, {{"groups", 1}, {"heads", 4}}), "ssd"));
}

TEST_F(ExportedSolution, SolvesMlaAndItsBindingNamesBadArguments) {
  EXPECT_TRUE(has(check("mla_decode", {2, 600, 500}, {}), "mla_attend"));
  write_file(folder_ / "call.py", R"(
import torch, benchmark_kernel
def error(*arguments):
    try: benchmark_kernel.run(*arguments)
    except Exception as error: print(error)
rows, table = torch.ones(1, 16, 512).bfloat16(), torch.ones(2).int()
rest = [rows, rows, rows, table, table, 0.1, rows, torch.ones(1, 16)]
error(rows), error(rows.half(), *rest), error(rows, *rest)
)");
  EXPECT_EQ(python("call.py").out,
            "run takes 9 arguments, got 1\n"
            "q_nope must be bfloat16 with 3 axes, got float16 [1, 16, 512]\n"
            "the tensors must be on a GPU\n");
}

TEST_F(ExportedSolution, SolvesTheMlp) {
  EXPECT_TRUE(has(check("gated_mlp", {2, 128}, {{"hidden", 8192}, {"width", 256}}), "gemm_sm100"));
}

TEST_F(ExportedSolution, SolvesTheBlock) {
  const eval::Sizes sizes = {{"width", 256}, {"context_width", 64}, {"heads", 8}, {"hidden", 8192}};
  EXPECT_TRUE(has(check("transformer_block", {2, 128, 77}, sizes), "gemm_sm100"));
}

}  // namespace
}  // namespace solkern::test

// What every op promises, whatever it computes.
#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <thread>

#include "core/context_state.h"
#include "problems/gpu.h"
#include "support/op_test.h"
#include "support/small_problems.h"
#include "timing/trial.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

// The linker sends the library's calls of operator new here.
extern "C" void* real_new(size_t size) asm("__real__Znwm");
extern "C" void* counting_new(size_t size) asm("__wrap__Znwm");
void* counting_new(size_t size) {
  ++allocations;
  return real_new(size);
}

namespace solkern::test {
namespace {

// One problem's inputs, and the call that solves it.
class Job {
 public:
  Job(const Context& context, const eval::Problem& full)
      : problem_(shrunk(full.name)),
        tensors_(generate(problem_, sizes_of(problem_, problem_.cases[0]), 1)),
        placement_(place(context, tensors_)),
        call_(problem_.bind(placement_->views())) {}

  const eval::BoundCall& call() const { return call_; }
  Workspace workspace(size_t size) const { return placement_->workspace(size); }

  std::vector<double> result(Context& context) const {
    const std::string& name = problem_.outputs[0].name;
    placement_->poison(name);
    call_.run(context, {});
    placement_->bring_back(name);
    return values_of(tensors_.at(name).view());
  }

 private:
  eval::Problem problem_;
  eval::Tensors tensors_;
  std::unique_ptr<eval::Placement> placement_;
  eval::BoundCall call_;
};

class CpuContract : public OpTest {};
class Contract : public OpTest {};

TEST_P(Contract, ASuppliedWorkspaceMeansNoAllocation) {
  for (const eval::Problem& problem : eval::problems()) {
    const int64_t at_first = allocations;
    const Job job(context_, problem);
    const Workspace workspace = job.workspace(job.call().workspace_size(context_));
    const int64_t before = allocations;
    ASSERT_GT(before, at_first) << "allocations are not being counted";
    job.call().run(context_, workspace);
    if (!eval::is_simulated(context_)) {
      EXPECT_EQ(allocations, before) << problem.name;
    }
    EXPECT_EQ(context_.state().workspace.size(), 0U) << problem.name;
    EXPECT_TRUE(is_refused(
        [&] {
          job.call().run(context_, {workspace.data, workspace.size - 1});
        },
        problem.name + ": workspace must have at least"));
  }
}

TEST_P(Contract, SeparateContextsGiveTheSameBitsFromSeparateThreads) {
  for (const eval::Problem& problem : eval::problems()) {
    const std::vector<double> expected = Job(context_, problem).result(context_);
    const auto repeat = [&] {
      Context own = make_context(GetParam());
      const Job job(own, problem);
      for (int i = 0; i < trials(3, 1); ++i)
        EXPECT_TRUE(job.result(own) == expected) << problem.name;
    };
    const std::jthread other(repeat);
    repeat();
  }
}

TEST_P(CpuContract, TheCallersFloatingPointModeIsNeitherUsedNorChanged) {
  for (const int threads : {1, 3}) {
    use_threads(threads);
    const Job job(context_, eval::find_problem("transformer_block"));
    const std::vector<double> expected = job.result(context_);
    std::fesetround(FE_UPWARD);
    const std::vector<double> actual = job.result(context_);
    const volatile float tiny = 1e-30F;
    const volatile float rounded = 1 + tiny;
    std::fesetround(FE_TONEAREST);
    EXPECT_GT(rounded, 1.0F);
    EXPECT_TRUE(actual == expected);
    int flushing_threads = 0;
#pragma omp parallel num_threads(3) reduction(+ : flushing_threads)
    flushing_threads += tiny * 1e-10F == 0 ? 1 : 0;
    EXPECT_EQ(flushing_threads, 0);
  }
}

// Arithmetic on them is what would be slow.
TEST_P(CpuContract, DenormalsAreReadAsZero) {
  const SsdDiagonalArgs args{.x = tensor(DType::float32, {1, 1, 8, 6, 8}, constant(1e-40)),
                             .a = tensor(DType::float32, {1, 6, 1, 8}, constant(0)),
                             .b = tensor(DType::float32, {1, 1, 8, 1, 8}, constant(1e4)),
                             .c = tensor(DType::float32, {1, 1, 8, 1, 8}, constant(1e4)),
                             .output = output(DType::float32, {1, 1, 8, 6, 8})};
  ssd_diagonal(context_, args);
  EXPECT_EQ(values_of(args.output), std::vector<double>(args.output.elements(), 0));
}

TEST_P(Contract, TheWorkspaceGrowsAtMostLinearlyWithTokens) {
  for (const eval::Problem& full : eval::problems()) {
    const eval::Problem problem = shrunk(full.name);
    const auto workspace = [&](int64_t times) {
      eval::Sizes sizes = sizes_of(problem, problem.cases[0]);
      for (const char* axis : {"seq_len", "num_chunks", "num_kv_indices", "spatial_seq_len"}) {
        if (sizes.contains(axis)) sizes[axis] *= times;
      }
      return workspace_size(context_, problem, sizes);
    };
    // Both are past the lengths from which long sums take workspace of their own.
    EXPECT_LE(workspace(1000), 10 * workspace(100)) << problem.name;
  }
}

SOLKERN_ON_EVERY_BACK_END(Contract);
SOLKERN_ON_EVERY_CPU(CpuContract);

}  // namespace
}  // namespace solkern::test

// The benchmark's own inputs and outputs, one file for each problem.
#pragma once

#include "bench/problem.h"
#include "bench/safetensors.h"
#include "support/command_test.h"

namespace solkern::test {

inline std::string vectors_path(const bench::Problem& problem) {
  return std::string(kSharedProblems) + "/vectors/" + problem.name + ".safetensors";
}

inline void expect_the_vectors_outputs(const bench::Problem& problem,
                                       const std::filesystem::path& written) {
  for (const bench::TensorSpec& spec : problem.outputs) {
    const bench::HostTensor theirs =
        bench::SafetensorsReader(vectors_path(problem)).read(spec.name);
    const bench::HostTensor ours = bench::SafetensorsReader(written).read(spec.name);
    EXPECT_EQ(ours.view().shape(), theirs.view().shape());
    EXPECT_EQ(ours.view().dtype(), theirs.view().dtype());
    const auto expected = bench::Expected::whole(reference::read_all(theirs.view()));
    EXPECT_EQ(compare(ours.view(), expected, problem.tolerance).failure, "") << problem.name;
  }
}

}  // namespace solkern::test

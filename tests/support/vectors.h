// The benchmark's own inputs and outputs, one file for each problem.
#pragma once

#include "io/safetensors.h"
#include "problems/problem.h"
#include "support/command_test.h"

namespace solkern::test {

inline std::string vectors_path(const eval::Problem& problem) {
  return std::string(kSharedProblems) + "/vectors/" + problem.name + ".safetensors";
}

inline void expect_the_vectors_outputs(const eval::Problem& problem,
                                       const std::filesystem::path& written) {
  for (const eval::TensorSpec& spec : problem.outputs) {
    const eval::HostTensor theirs = eval::SafetensorsReader(vectors_path(problem)).read(spec.name);
    const eval::HostTensor ours = eval::SafetensorsReader(written).read(spec.name);
    EXPECT_EQ(ours.view().shape(), theirs.view().shape());
    EXPECT_EQ(ours.view().dtype(), theirs.view().dtype());
    const auto expected = eval::Expected::whole(reference::read_all(theirs.view()));
    EXPECT_EQ(compare(ours.view(), expected, problem.tolerance).failure, "") << problem.name;
  }
}

}  // namespace solkern::test

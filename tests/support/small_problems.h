#pragma once

#include "problems/problem.h"

namespace solkern::test {

// A problem with its widths cut down, and one case that takes milliseconds.
inline eval::Problem shrunk(std::string_view name) {
  eval::Problem problem = eval::find_problem(name);
  const eval::Sizes small = {
      {"width", 64},      {"context_width", 48},   {"hidden", 96},          {"heads", 4},
      {"groups", 2},      {"batch_size", 2},       {"seq_len", 100},        {"num_chunks", 1},
      {"num_pages", 500}, {"num_kv_indices", 300}, {"spatial_seq_len", 70}, {"encoder_seq_len", 9}};
  for (auto& [constant, size] : problem.constants) {
    if (small.contains(constant)) size = small.at(constant);
  }
  problem.cases = {{}};
  for (const eval::Axis& axis : problem.axes) problem.cases[0].axes.push_back(small.at(axis.name));
  return problem;
}

}  // namespace solkern::test

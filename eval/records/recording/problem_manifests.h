// A problem of ours in KernelIndex's terms. Any change to these specs starts new groups.
#pragma once

#include <span>

#include "records/digest.h"
#include "timing/trial.h"

namespace solkern::records {

inline constexpr const char* kComparator = "solkern_pass_rule";

std::string_view dtype_name(DType dtype);
Json case_axes(const eval::Problem& problem, const eval::Case& which);

Json operation_manifest(const eval::Problem& problem);
// Of exactly these cases, in whatever order they were run.
Json workload_manifest(const eval::Problem& problem, std::span<const eval::CaseResult> results);

}  // namespace solkern::records

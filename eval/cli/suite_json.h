// The results of `check` and `bench` as JSON.
#pragma once

#include "cli/json.h"
#include "cli/suite_result.h"
#include "problems/implementation.h"

namespace solkern::cli {

Json suite_json(const SuiteResult& suite, bool timed);
Json solution_json(const eval::Implementation& solution);

}  // namespace solkern::cli

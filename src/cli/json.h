// The parts of --json output that several commands share.
#pragma once

#include <nlohmann/json.hpp>

#include "bench/problem.h"

namespace solkern::cli {

using Json = nlohmann::ordered_json;

// The version, and where the kernels run.
Json machine_json(const Context& context);
Json axes_json(const bench::Problem& problem, const bench::Case& which);
void print_json(const Json& json);

}  // namespace solkern::cli

// The parts of --json output that several commands share.
#pragma once

#include <nlohmann/json.hpp>

#include "problems/problem.h"

namespace solkern::cli {

using Json = nlohmann::ordered_json;

// The version, and where the kernels run.
Json machine_json(const Context& context);
Json axes_json(const eval::Problem& problem, const eval::Case& which);
void print_json(const Json& json);

}  // namespace solkern::cli

#pragma once

#include <filesystem>

#include "records/ranking.h"

namespace solkern::records {

// Writes index.html, style.css, and a page in runs/ for each run. A large store also gets a page
// for each problem, and its index lists those. Returns how many runs there are.
size_t write_site(Store& store, const Ranking& ranking, const std::filesystem::path& folder);

}  // namespace solkern::records

#include "timing/baseline.h"

#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "io/excerpt.h"

namespace solkern::eval {
namespace {

constexpr uintmax_t kMostBytes = uintmax_t{16} << 20;

nlohmann::json read_json(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(path, error);
  if (error) fail_argument("it cannot be read: {}", error.message());
  if (bytes > kMostBytes) fail_argument("it must be at most {} bytes, got {}", kMostBytes, bytes);
  std::ifstream file(path);
  if (!file) fail_argument("it cannot be read: {}", std::strerror(errno));
  return nlohmann::json::parse(file);
}

}  // namespace

Baseline::Baseline(const std::filesystem::path& path, DeviceKind device) try {
  const nlohmann::json file = read_json(path);
  const std::string wanted = device == DeviceKind::cpu ? "cpu" : "cuda";
  if (const std::string theirs = file.at("device"); !theirs.starts_with(wanted)) {
    fail_argument("its times must be from {}, got {}", wanted, excerpt(theirs));
  }
  const Suite suite = find_suite(file.value("suite", "benchmark"));
  for (const nlohmann::json& entry : file.at("problems")) {
    const Problem& problem = find_problem(entry.at("name").get<std::string>(), suite);
    for (const nlohmann::json& one : entry.at("cases")) {
      if (one.at("baseline_us").is_null()) continue;  // No peer passed.
      Case which;
      for (const Axis& axis : problem.axes) which.axes.push_back(one.at("axes").at(axis.name));
      const double time = one.at("baseline_us");
      if (time <= 0)
        fail_argument("baseline_us of {} must be positive, got {}", describe(problem, which), time);
      times_[{problem.benchmark_name, which.axes}] = time;
    }
  }
} catch (const nlohmann::json::exception& error) {
  fail_argument("the baseline {:?}: {}", path.string(), without_input(error.what()));
} catch (const std::exception& error) {
  fail_argument("the baseline {:?}: {}", path.string(), error.what());
}

std::optional<double> Baseline::latency_us(const Problem& problem, const Case& which) const {
  const auto found = times_.find({problem.benchmark_name, which.axes});
  return found != times_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace solkern::eval

#include "solutions/messages.h"

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& message, const std::optional<T>& value) {
    if (value) message = *value;
  }
  static void from_json(const json& message, std::optional<T>& value) {
    if (!message.is_null()) value = message.get<T>();
  }
};

namespace solkern::eval {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceChoice, is_cuda, threads, config, tuning_table)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Implementation, name, language, symbol, source_digest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Protocol, timer, warm_ups, least_samples, most_samples, seconds,
                                   holds_stream)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Case, axes, b200_baseline_us, b200_speed_of_light_us, hard_input)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorstElement, index, value, expected)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Comparison, failure, within_tolerance, l2_error, compared_rows,
                                   rows, worst, error_places)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, samples_us, peak_operations, peak_bytes,
                                   compute_limit_us, needed_compute_us, memory_limit_us, clock_mhz,
                                   unheld_us)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScoredCase, latency_us, baseline_us, speed_of_light_us)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Breakdown, status, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CaseResult, which, outputs, timing, score, is_scored_on_b200,
                                   failed_when_timed, breakdown, solkern_us, waits_for_gpu)

}  // namespace solkern::eval

namespace solkern::solutions {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoadRequest, suite, problem, device, seed, is_timed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Loaded, implementation, protocol)

template <class T>
Message encoded(const T& value) {
  return value;
}

template <class T>
T decoded(const Message& message) {
  return message.get<T>();
}

template Message encoded(const LoadRequest&);
template LoadRequest decoded(const Message&);
template Message encoded(const Loaded&);
template Loaded decoded(const Message&);
template Message encoded(const eval::Case&);
template eval::Case decoded(const Message&);
template Message encoded(const eval::CaseResult&);
template eval::CaseResult decoded(const Message&);
template Message encoded(const eval::Breakdown&);
template eval::Breakdown decoded(const Message&);

}  // namespace solkern::solutions

#include "solutions/server.h"

#include "solkern/error.h"
#include "solutions/messages.h"
#include "timing/trial.h"

namespace solkern::solutions {
namespace {

class LoadedSolution {
 public:
  LoadedSolution(const LoadRequest& request, const Loader& load)
      : problem_(eval::find_problem(request.problem, eval::find_suite(request.suite))),
        context_(request.device.open()),
        timer_(request.is_timed ? eval::make_timer(context_) : nullptr),
        seed_(request.seed),
        solution_(load(problem_, context_)) {}

  Loaded describe() const {
    return {solution_.implementation, timer_ ? std::optional(timer_->protocol()) : std::nullopt};
  }

  eval::CaseResult run(const eval::Case& which) {
    const auto trial = std::make_shared<eval::Trial>(context_, problem_, which, seed_);
    eval::Problem solved = problem_;
    solved.bind = [&](const eval::Views& tensors) { return solution_.bind(tensors, trial); };
    try {
      return trial->run({.timer = timer_.get(), .solution = &solved});
    } catch (const Error& error) {  // A GPU reports a kernel's fault at the next wait.
      throw eval::Breakdown{"runtime_error", error.what()};
    }
  }

 private:
  const eval::Problem& problem_;
  Context context_;
  std::unique_ptr<eval::Timer> timer_;
  uint64_t seed_;
  Solution solution_;
};

}  // namespace

std::string serve(int socket, const Loader& load) {
  const Channel channel(socket);
  std::optional<LoadedSolution> solution;
  const auto answer = [&](const Message& request) -> Message {
    try {
      if (request.contains("load"))
        return {
            {"loaded",
             encoded(solution.emplace(decoded<LoadRequest>(request["load"]), load).describe())}};
      return {{"result", encoded(solution.value().run(decoded<eval::Case>(request["case"])))}};
    } catch (const eval::Breakdown& breakdown) {
      return {{"breakdown", encoded(breakdown)}};
    } catch (const Error& error) {
      return {{"error", {error.kind(), error.what()}}};
    }
  };
  try {
    channel.send({{"version", version()}});
    for (;;) {
      const Message request = channel.receive();
      if (request.contains("report")) return request["report"];
      channel.send(answer(request));
    }
  } catch (const Channel::Failure&) {
    return {};
  }
}

}  // namespace solkern::solutions

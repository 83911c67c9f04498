#include "solutions/remote_solution.h"

#include "core/fail.h"

namespace solkern::solutions {

RemoteSolution::RemoteSolution(SolutionOptions options, LoadRequest request)
    : options_(std::move(options)), request_(std::move(request)) {
  start();
}

void RemoteSolution::start() {
  if (is_own_process()) worker_.emplace(options_.solution);
  std::string its_version;
  try {
    its_version = channel().receive()["version"];
  } catch (const Channel::Failure&) {
    fail_argument(
        "--solution needs solkern's Python package, which {:?} did not import. Run `pip install .` "
        "in solkern's source folder, or set SOLKERN_PYTHON to a Python that has the package",
        python_program());
  }
  if (its_version != version()) {
    fail_argument("--solution needs version {} of solkern's Python package, and {:?} has {}",
                  version(), python_program(), its_version);
  }
  try {
    loaded_ = decoded<Loaded>(ask({{"load", encoded(request_)}}, "compile_error")["loaded"]);
  } catch (const eval::Breakdown& breakdown) {
    failure_to_load_ = breakdown;
  }
}

eval::CaseResult RemoteSolution::run(const eval::Case& which) {
  if (!failure_to_load_ && is_own_process() && !worker_) start();
  eval::CaseResult result{.which = which, .breakdown = failure_to_load_};
  if (failure_to_load_) return result;
  try {
    result = decoded<eval::CaseResult>(ask({{"case", encoded(which)}}, "runtime_error")["result"]);
  } catch (const eval::Breakdown& breakdown) {
    result.breakdown = breakdown;
  }
  // After a kernel's fault, a process cannot use its GPU again.
  if (result.status() == "runtime_error" && request_.device.is_cuda) worker_.reset();
  return result;
}

Message RemoteSolution::ask(const Message& request, const char* status) {
  Message answer;
  try {
    channel().send(request);
    answer = channel().receive(is_own_process() ? options_.time_limit : HUGE_VAL);
  } catch (const Channel::Failure& failure) {
    if (!worker_) fail_system("the Python process that held the solution has gone");
    const bool is_late = failure.timed_out;
    const std::string ending = worker_->stop(is_late ? 0 : 10);
    worker_.reset();
    if (is_late)
      throw eval::Breakdown{"timeout", format_text("it took more than {} s; --time-limit sets that",
                                                   options_.time_limit)};
    throw eval::Breakdown{status, "its process ended with " + ending};
  }
  if (answer.contains("error"))
    throw Error(answer["error"][0].get<ErrorKind>(), answer["error"][1].get<std::string>());
  if (answer.contains("breakdown")) throw decoded<eval::Breakdown>(answer["breakdown"]);
  return answer;
}

void RemoteSolution::send_report(const std::string& report) const {
  try {
    if (!is_own_process()) channel().send({{"report", report}});
  } catch (const Channel::Failure&) {
    fail_system("the Python process that held the solution has gone");
  }
}

}  // namespace solkern::solutions

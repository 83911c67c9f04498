#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

namespace solkern::solutions {

using Message = nlohmann::json;

// Messages over a socket that it does not own. They go as MessagePack, which keeps NaN.
class Channel {
 public:
  // Unless it timed out, the other end has closed.
  struct Failure {
    bool timed_out = false;
  };

  explicit Channel(int socket) : socket_(socket) {}

  // Each throws a Failure.
  void send(const Message& message) const;
  Message receive(double seconds = HUGE_VAL) const;

 private:
  int socket_;
};

}  // namespace solkern::solutions

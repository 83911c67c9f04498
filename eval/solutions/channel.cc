#include "solutions/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "timing/stopwatch.h"

namespace solkern::solutions {

void Channel::send(const Message& message) const {
  std::vector<uint8_t> bytes(sizeof(uint32_t));
  Message::to_msgpack(message, bytes);
  const auto size = static_cast<uint32_t>(bytes.size() - sizeof(uint32_t));
  std::memcpy(bytes.data(), &size, sizeof(size));
  for (size_t sent = 0; sent < bytes.size();) {
    const ssize_t count = ::send(socket_, &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) throw Failure{};
    sent += std::max<ssize_t>(count, 0);
  }
}

Message Channel::receive(double seconds) const {
  const eval::Stopwatch stopwatch;
  const auto read = [&](void* to, size_t size) {
    for (size_t received = 0; received < size;) {
      const double left = seconds - stopwatch.seconds();
      if (left <= 0) throw Failure{.timed_out = true};
      pollfd readable{socket_, POLLIN, 0};
      if (poll(&readable, 1, static_cast<int>(std::min(1e3 * left + 1, 1e9))) <= 0) continue;
      const ssize_t count = recv(socket_, static_cast<char*>(to) + received, size - received, 0);
      if (count <= 0) throw Failure{};
      received += count;
    }
  };
  uint32_t size = 0;
  read(&size, sizeof(size));
  std::vector<uint8_t> bytes(size);
  read(bytes.data(), size);
  return Message::from_msgpack(bytes);
}

}  // namespace solkern::solutions

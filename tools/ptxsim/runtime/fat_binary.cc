#include "runtime/fat_binary.h"

#include <cstring>
#include <utility>
#include <vector>

#include "checks/report.h"

namespace ptxsim {
namespace {

// NVIDIA does not document these layouts. They are as nvcc 13 writes them.
struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const char* container;
};

struct Container {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t bytes;
};

struct Image {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t bytes;
  uint32_t compressed_bytes;
  uint32_t options_offset;
  uint32_t code_version;
  uint32_t capability;
};

constexpr uint32_t kContainerMagic = 0xBA55ED50;
constexpr uint16_t kPtxImage = 1;
constexpr uint16_t kCubinImage = 2;

template <class T>
T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

std::vector<std::pair<Image, const char*>> images_of(const void* wrapper) {
  const char* start = read<Wrapper>(wrapper).container;
  const auto container = read<Container>(start);
  if (container.magic != kContainerMagic) throw Stop(Fault::unsupported, "the fat binary's format");
  std::vector<std::pair<Image, const char*>> images;
  const char* end = start + container.header_bytes + container.bytes;
  for (const char* at = start + container.header_bytes; at < end;) {
    const auto image = read<Image>(at);
    images.emplace_back(image, at + image.header_bytes);
    at += image.header_bytes + image.bytes;
  }
  return images;
}

}  // namespace

std::string_view find_cubin(const void* wrapper, int capability) {
  for (const auto& [image, code] : images_of(wrapper)) {
    const auto needed = static_cast<int>(image.capability);
    if (image.kind == kCubinImage && needed / 10 == capability / 10 && needed <= capability)
      return {code, image.bytes};
  }
  return {};
}

std::string_view find_ptx(const void* wrapper, int capability) {
  Image best{};
  const char* code = nullptr;
  for (const auto& [image, at] : images_of(wrapper)) {
    // Code for one architecture's own features runs on no other, and is preferred on that one.
    const std::string own_features = text(".target sm_{}a", image.capability);
    const bool is_specific =
        std::string_view(at, image.bytes).find(own_features) != std::string_view::npos;
    const auto needed = static_cast<int>(image.capability);
    if (image.kind == kPtxImage && (is_specific ? needed == capability : needed <= capability) &&
        (image.capability > best.capability || is_specific)) {
      best = image;
      code = at;
    }
  }
  if (code == nullptr) {
    throw Stop(Fault::refused_launch,
               text("the program has no PTX that sm_{} can run", capability));
  }
  if (best.compressed_bytes != 0) {
    throw Stop(Fault::unsupported, "the PTX is compressed; compile with --no-compress");
  }
  return {code, strnlen(code, best.bytes)};
}

}  // namespace ptxsim

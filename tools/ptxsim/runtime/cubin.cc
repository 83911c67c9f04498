#include "runtime/cubin.h"

#include <elf.h>

namespace ptxsim {
namespace {

// An entry of the section .nv.info. NVIDIA does not document it; this is as ptxas 13 writes it.
struct Attribute {
  static constexpr uint8_t kHasPayload = 4;
  static constexpr uint8_t kRegisterCount = 0x2F;  // Its payload is a symbol's index and the count.

  uint8_t format;
  uint8_t name;
  uint16_t payload_bytes;
};

template <class T>
T read_at(std::string_view bytes, uint64_t offset) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(value), offset);
  return value;
}

}  // namespace

std::optional<int> registers_in_cubin(std::string_view cubin, std::string_view symbol) {
  if (!cubin.starts_with(ELFMAG)) return std::nullopt;
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](uint64_t index) {
    return read_at<Elf64_Shdr>(cubin, header.e_shoff + index * header.e_shentsize);
  };
  const auto name_in = [&](uint64_t table, uint64_t offset) {
    return std::string_view(&cubin.at(section(table).sh_offset + offset));
  };
  for (int i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr info = section(i);
    if (name_in(header.e_shstrndx, info.sh_name) != ".nv.info") continue;
    const Elf64_Shdr symbols = section(info.sh_link);
    for (uint64_t at = info.sh_offset; at < info.sh_offset + info.sh_size;) {
      const auto attribute = read_at<Attribute>(cubin, at);
      at += sizeof(attribute);
      if (attribute.format != Attribute::kHasPayload) continue;
      if (attribute.name == Attribute::kRegisterCount) {
        const auto owner = read_at<Elf64_Sym>(
            cubin, symbols.sh_offset + read_at<uint32_t>(cubin, at) * sizeof(Elf64_Sym));
        if (name_in(symbols.sh_link, owner.st_name) == symbol) return read_at<int>(cubin, at + 4);
      }
      at += attribute.payload_bytes;
    }
  }
  return std::nullopt;
}

}  // namespace ptxsim

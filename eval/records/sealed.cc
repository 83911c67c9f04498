#include "records/sealed.h"

#include <algorithm>

#include "records/digest.h"

namespace solkern::records {
namespace {

// Version 0.1 stored workloads and operations that were one level too deep.
constexpr int kSpareLevels = 1;

std::string checksum_line(std::string_view rest) {
  return R"({"checksum":")" + digest_of_bytes(rest) + "\"\n";
}

std::string label_of(std::string_view name) { return std::string(",\"").append(name) + "\":"; }

}  // namespace

std::string seal(const Json& members) {
  std::string rest;
  for (const auto& [name, value] : members.get_ref<const Json::object_t&>()) {
    rest += label_of(name) + canonical(value) + '\n';
  }
  rest += "}\n";
  return checksum_line(rest) + rest;
}

Sealed::Sealed(std::string bytes, Place place)
    : bytes_(std::move(bytes)), place_(std::move(place)) {
  if (!bytes_.starts_with(checksum_line(std::string_view(bytes_).substr(bytes_.find('\n') + 1)))) {
    place_.fail("it is damaged or edited: its checksum is wrong");
  }
}

Field Sealed::operator[](std::string_view name) {
  const std::string_view bytes = bytes_;
  const std::string label = '\n' + label_of(name);
  const size_t found = bytes.find(label);
  if (found == std::string_view::npos) {
    return {parsed_.emplace_back("null", place_), nullptr, nullptr, name};
  }
  const std::string_view rest = bytes.substr(found + label.size());
  const int64_t line = 2 + std::count(bytes.begin(), bytes.begin() + found, '\n');
  return parsed_
      .emplace_back(rest.substr(0, rest.find('\n')), Place{place_.file, line}, kSpareLevels)
      .root();
}

Json Sealed::members() const {
  Json members = Document(bytes_, {place_.file, 1}, 1 + kSpareLevels).root().object();
  members.erase("checksum");
  return members;
}

}  // namespace solkern::records

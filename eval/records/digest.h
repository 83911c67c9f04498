// Identity: canonical JSON, and the hashes that KernelIndex builds on it.
#pragma once

#include <string>
#include <string_view>

#include "records/document.h"

namespace solkern::records {

inline constexpr std::string_view kApiVersion = "kernelindex.dev/v1alpha1";
inline constexpr std::string_view kDigestPrefix = "sha256:";

// RFC 8785.
std::string canonical(const Json& json);

// "sha256:" and 64 hex digits.
std::string digest_of_bytes(std::string_view bytes);
bool is_digest(std::string_view text);
inline std::string hex_of(std::string_view digest) {
  return std::string(digest.substr(kDigestPrefix.size()));
}
// The start of a digest, enough to name a run in a table.
inline std::string short_digest(std::string_view digest) { return hex_of(digest).substr(0, 12); }

Json make_manifest(const char* kind, const std::string& name, const std::string& title, Json spec);

// A manifest's metadata does not affect its digest.
std::string digest_of_manifest(const Json& manifest);

// The value of a field that must hold a digest.
const std::string& read_digest(const Field& field);

// Fails unless it is a manifest of a known version, within the size limit, whose kind starts with
// `kind`. Returns its digest.
std::string check_manifest(const Field& manifest, std::string_view kind);

// Fails, at `place`, unless the digest that a source printed is the computed one, or its start.
void check_printed(const Place& place, std::string_view what, std::string_view printed,
                   std::string_view computed);

}  // namespace solkern::records

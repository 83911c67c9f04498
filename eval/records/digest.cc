#include "records/digest.h"

#include <mbedtls/sha256.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/fail.h"
#include "records/plain_text.h"

namespace solkern::records {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr size_t kDigestBytes = 32;

// As ECMAScript prints a double: its shortest digits, with an exponent only outside 1e-6 to 1e21.
void append_number(std::string& out, double value) {
  if (!std::isfinite(value)) fail_system("a record cannot hold the number {}", value);
  if (value < 0) out += '-';
  std::array<char, 32> buffer{};
  char* end =
      std::to_chars(buffer.begin(), buffer.end(), std::abs(value), std::chars_format::scientific)
          .ptr;
  char* mark = std::find(buffer.data(), end, 'e');
  const int exponent = std::atoi(mark + 1);
  if (exponent < -6 || exponent >= 21) {
    out.append(buffer.data(), mark).append(format_text("e{:+}", exponent));
    return;
  }
  std::string digits(buffer.data(), std::remove(buffer.data(), mark, '.'));
  if (exponent < 0) {
    out.append("0.").append(-exponent - 1, '0').append(digits);
  } else if (const size_t whole = exponent + 1; whole >= digits.size()) {
    out.append(digits).append(whole - digits.size(), '0');
  } else {
    out.append(digits, 0, whole).append(".").append(digits, whole);
  }
}

void append_string(std::string& out, const std::string& text) {
  const auto is_plain = [](unsigned char c) { return c >= ' ' && c != '"' && c != '\\'; };
  if (std::all_of(text.begin(), text.end(), is_plain)) {
    out.append("\"").append(text).append("\"");
  } else {
    out += Json(text).dump();  // The library's escapes are the RFC's.
  }
}

// UTF-16 orders as UTF-8 does, except that U+E000 to U+FFFF, whose first bytes are EE and EF, come
// after the surrogate pairs.
bool precedes_in_utf16(const std::string& a, const std::string& b) {
  const auto weight = [](unsigned char byte) { return (byte | 1) == 0xEF ? byte + 0x100 : byte; };
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(),
                                      [&](char x, char y) { return weight(x) < weight(y); });
}

void append_value(std::string& out, const Json& json);

void append_object(std::string& out, const Json::object_t& object) {
  std::vector<const Json::object_t::value_type*> members;
  members.reserve(object.size());
  for (const auto& member : object) members.push_back(&member);
  std::sort(members.begin(), members.end(),
            [](const auto* a, const auto* b) { return precedes_in_utf16(a->first, b->first); });
  out += '{';
  for (const auto* member : members) {
    if (member != members.front()) out += ',';
    append_string(out, member->first);
    out += ':';
    append_value(out, member->second);
  }
  out += '}';
}

void append_value(std::string& out, const Json& json) {
  if (json.is_object()) {
    append_object(out, json.get_ref<const Json::object_t&>());
  } else if (json.is_array()) {
    out += '[';
    for (size_t i = 0; i < json.size(); ++i) {
      if (i > 0) out += ',';
      append_value(out, json[i]);
    }
    out += ']';
  } else if (json.is_string()) {
    append_string(out, json.get_ref<const std::string&>());
  } else if (json.is_number()) {
    append_number(out, json.get<double>());
  } else {
    out += json.is_null() ? "null" : json.get<bool>() ? "true" : "false";
  }
}

}  // namespace

std::string canonical(const Json& json) {
  std::string out;
  append_value(out, json);
  return out;
}

std::string digest_of_bytes(std::string_view bytes) {
  std::array<unsigned char, kDigestBytes> hash{};
  mbedtls_sha256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), hash.data(),
                 /*is224=*/0);
  std::string digest(kDigestPrefix);
  for (const unsigned char byte : hash) digest += {kHexDigits[byte >> 4], kHexDigits[byte & 15]};
  return digest;
}

bool is_digest(std::string_view text) {
  return text.starts_with(kDigestPrefix) &&
         text.size() == kDigestPrefix.size() + 2 * kDigestBytes &&
         text.find_first_not_of(kHexDigits, kDigestPrefix.size()) == std::string_view::npos;
}

Json make_manifest(const char* kind, const std::string& name, const std::string& title, Json spec) {
  return {{"apiVersion", kApiVersion},
          {"kind", kind},
          {"metadata", {{"name", name}, {"title", title}}},
          {"spec", std::move(spec)}};
}

std::string digest_of_manifest(const Json& manifest) {
  std::string text;
  for (const char* key : {"apiVersion", "kind", "spec"}) {
    text.append(text.empty() ? "{\"" : ",\"").append(key).append("\":");
    append_value(text, member_at(manifest, key));
  }
  return digest_of_bytes(text += '}');
}

const std::string& read_digest(const Field& field) {
  if (!is_digest(field.text())) field.fail_expecting("sha256: and 64 hex digits");
  return field.text();
}

std::string check_manifest(const Field& manifest, std::string_view kind) {
  if (const size_t bytes = canonical(manifest.object()).size(); bytes > kLargestManifest) {
    manifest.fail(format_text("a manifest may be at most 1 MiB, got {} bytes", bytes));
  }
  if (const Field version = manifest["apiVersion"]; version.text() != kApiVersion) {
    version.fail(format_text("unknown apiVersion {}; solkern reads {}", excerpt(version.text()),
                             kApiVersion));
  }
  if (!manifest["kind"].text().starts_with(kind)) manifest["kind"].fail_expecting(kind);
  manifest["metadata"].object();
  manifest["spec"].object();
  return digest_of_manifest(manifest.object());
}

void check_printed(const Place& place, std::string_view what, std::string_view printed,
                   std::string_view computed) {
  if (computed.starts_with(printed)) return;
  place.fail(format_text("the {} {} disagrees with the manifests, which give {}", what,
                         printable(printed), computed));
}

}  // namespace solkern::records

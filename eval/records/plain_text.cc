#include "records/plain_text.h"

#include "core/function_ref.h"
#include "core/text.h"
#include "records/digest.h"

namespace solkern::records {
namespace {

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

bool is_control(unsigned code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string replace_controls(std::string_view text, std::string_view kept,
                             FunctionRef<std::string(unsigned)> substitute) {
  std::string result;
  size_t copied = 0;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    // The lead byte gives the length. No control character has four bytes.
    unsigned code = static_cast<unsigned char>(text[start]);
    const size_t length = code >= 0xE0 ? 3 : code >= 0xC0 ? 2 : 1;
    end = start + 1;
    if (code >= 0xF0 || continues_character(text[start])) continue;
    if (length > 1) code &= 0x7FU >> length;
    for (; end < std::min(start + length, text.size()) && continues_character(text[end]); ++end) {
      code = code << 6 | (text[end] & 0x3F);
    }
    if (!is_control(code) || kept.find(text[start]) != std::string_view::npos) continue;
    result.append(text, copied, start - copied).append(substitute(code));
    copied = end;
  }
  return result.append(text, copied);
}

// A path need not be UTF-8.
std::string one_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Indenting every level would put 128 spaces before each digit of a deep array.
void append_indented(std::string& out, const Json& json, size_t depth) {
  constexpr size_t kDeepestIndent = 10;
  if (!json.is_structured() || json.empty() || depth == kDeepestIndent) {
    out += one_line(json);
    return;
  }
  out += json.is_object() ? '{' : '[';
  for (auto member = json.begin(); member != json.end(); ++member) {
    out.append(member == json.begin() ? "\n" : ",\n").append(2 * depth + 2, ' ');
    if (json.is_object()) out.append(one_line(member.key())).append(": ");
    append_indented(out, *member, depth + 1);
  }
  out.append("\n").append(2 * depth, ' ') += json.is_object() ? '}' : ']';
}

}  // namespace

std::string printable(std::string_view text, std::string_view kept) {
  return replace_controls(text, kept, [](unsigned) { return std::string(" "); });
}

std::string json_text(const Json& json) {
  std::string text;
  append_indented(text, json, 0);
  return replace_controls(text, "\n", [](unsigned code) { return format_text("\\u{:04x}", code); });
}

std::string plain_text(const Json& value) {
  if (value.is_null()) return {};
  return value.is_string() ? value.get<std::string>() : canonical(value);
}

std::string clipped(std::string_view text, size_t most_characters) {
  for (size_t end = 0; end < text.size(); ++end) {
    if (!continues_character(text[end]) && most_characters-- == 0) {
      return std::string(text.substr(0, end)) + "…";
    }
  }
  return std::string(text);
}

}  // namespace solkern::records

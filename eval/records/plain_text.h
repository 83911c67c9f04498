// A record's text, made fit to print. Anyone may have written it, so it must not steer a terminal
// or reorder the line that it is in, and what is printed must stay in proportion to it.
#pragma once

#include "records/document.h"

namespace solkern::records {

// With a space for each control character, line separator and override of the writing direction.
// Those in `kept` stay.
std::string printable(std::string_view text, std::string_view kept = "");

// Indented, with those characters escaped. It parses back to the same value.
std::string json_text(const Json& json);

// A string as it is, null as nothing, and any other value as JSON.
std::string plain_text(const Json& value);
inline std::string text_at(const Json& json, std::string_view path) {
  return plain_text(member_at(json, path));
}

// With an ellipsis in place of whatever follows that many characters.
std::string clipped(std::string_view text, size_t most_characters);

}  // namespace solkern::records

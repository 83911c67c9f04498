// Reads JSON from files that anyone may have written, with errors that name the file and line.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "io/excerpt.h"

namespace solkern::records {

using eval::excerpt;
using Json = nlohmann::json;

inline constexpr int kDeepestManifest = 64;
inline constexpr size_t kLargestManifest = size_t{1} << 20;
// Of a page, a record or a line of the catalog, which hold several manifests.
inline constexpr size_t kLargestDocument = size_t{8} << 20;

struct Place {
  std::string file;
  int64_t line = 0;  // 0 stands for the whole file.

  [[noreturn]] void fail(std::string_view message) const;
};

// JSON can hold no other text.
bool is_utf8(std::string_view text);

class Document;

// A value in a document, or the absence of one. Null counts as absent.
class Field {
 public:
  Field(const Document& document, const Json* value, const Json* anchor, std::string_view key)
      : document_(&document), value_(value), anchor_(anchor), key_(key) {}

  explicit operator bool() const { return value_ != nullptr; }
  // `key` must outlive the result. Every member of an absent value is absent.
  Field operator[](std::string_view key) const;

  // Each of these fails unless the value is there and has that type.
  const Json& object() const;
  const std::string& text() const;
  double number() const;
  std::vector<Field> elements() const;

  bool is_text() const { return value_ != nullptr && value_->is_string(); }
  std::string text_or(const std::string& otherwise) const { return *this ? text() : otherwise; }

  Place place() const;
  [[noreturn]] void fail(std::string_view message) const { place().fail(message); }
  [[noreturn]] void fail_expecting(std::string_view expected) const;

 private:
  const Document* document_;
  const Json* value_;
  const Json* anchor_;  // The nearest member that is there, whose line an error gives.
  std::string_view key_;
};

class Document {
 public:
  enum class Extent { whole_text, first_value };

  // Refuses duplicate keys. `wrappers` is how many levels lie above any manifest in it.
  Document(std::string_view text, Place start, int wrappers = 0,
           Extent extent = Extent::whole_text);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  Field root() const { return {*this, &root_, &root_, "the document"}; }
  Place place_of(const Json* member) const;
  // How many bytes of the text it took.
  size_t length() const { return length_; }

  struct MemberLine {
    const Json* member;
    int64_t line;
  };

 private:
  Place start_;
  Json root_;
  std::vector<MemberLine> lines_;
  size_t length_ = 0;
};

// For a manifest in a document whose other manifests lie deeper, so that parsing let it pass.
void check_depth(const Field& manifest);

// Follows a path such as "spec/timing". It gives null for whatever is not there.
const Json& member_at(const Json& json, std::string_view path);

// Writes a whole number without a decimal point.
Json number_json(double value);

}  // namespace solkern::records

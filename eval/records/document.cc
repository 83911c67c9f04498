#include "records/document.h"

#include <algorithm>
#include <cmath>
#include <istream>

#include "core/fail.h"

namespace solkern::records {
namespace {

// Lets the parser read text in place, and tells how many lines it has passed.
class LineCounter : public std::streambuf {
 public:
  LineCounter(std::string_view text, int64_t line) : counted_(text.data()), line_(line) {
    char* begin = const_cast<char*>(text.data());
    setg(begin, begin, begin + text.size());
  }

  // Of the last character that was read.
  int64_t line() {
    const char* last = gptr() > counted_ ? gptr() - 1 : counted_;
    line_ += std::count(counted_, last, '\n');
    counted_ = last;
    return line_;
  }

  size_t bytes_read() const { return gptr() - eback(); }

 private:
  const char* counted_;
  int64_t line_;
};

[[noreturn]] void fail_too_deep(const Place& place) {
  place.fail(format_text("a manifest may be nested at most {} deep", kDeepestManifest));
}

int depth_of(const Json& json) {
  if (!json.is_structured()) return 0;
  int deepest = 0;
  for (const Json& child : json) deepest = std::max(deepest, depth_of(child));
  return deepest + 1;
}

// The library's own builder keeps the last of two equal keys, and knows no lines or limits.
class Builder {
 public:
  Builder(Json& root, std::vector<Document::MemberLine>& lines, LineCounter& text,
          const std::string& file, size_t deepest)
      : slot_(&root), lines_(lines), text_(text), file_(file), deepest_(deepest) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string&) { return add(value); }
  bool string(std::string& value) { return add(value); }
  static bool binary(Json::binary_t&) { return false; }
  bool start_object(size_t) { return open(Json::value_t::object); }
  bool start_array(size_t) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    const auto [member, is_new] = open_.back()->get_ref<Json::object_t&>().try_emplace(name);
    if (!is_new) fail("duplicate key " + excerpt(name));
    slot_ = &member->second;
    lines_.push_back({slot_, text_.line()});
    return true;
  }

  // The library's message opens with a position in the fragment, not in the file.
  bool parse_error(size_t, const std::string&, const Json::exception& error) {
    std::string_view cause = eval::without_input(error.what());
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
    fail(format_text("broken JSON: {}", cause));
  }

 private:
  Json& next_slot() {
    if (open_.empty() || open_.back()->is_object()) return *slot_;
    return open_.back()->get_ref<Json::array_t&>().emplace_back();
  }

  bool add(Json value) {
    next_slot().swap(value);
    return true;
  }

  bool open(Json::value_t type) {
    if (open_.size() == deepest_) fail_too_deep({file_, text_.line()});
    open_.push_back(&(next_slot() = Json(type)));
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  [[noreturn]] void fail(std::string_view message) { Place{file_, text_.line()}.fail(message); }

  Json* slot_;
  std::vector<Json*> open_;
  std::vector<Document::MemberLine>& lines_;
  LineCounter& text_;
  const std::string& file_;
  size_t deepest_;
};

}  // namespace

void Place::fail(std::string_view message) const {
  if (line == 0) fail_argument("{:?}: {}", file, message);
  fail_argument("{:?}, line {}: {}", file, line, message);
}

bool is_utf8(std::string_view text) try {
  return !Json(text).dump().empty();
} catch (const Json::type_error&) {
  return false;
}

Field Field::operator[](std::string_view key) const {
  if (value_ == nullptr) return *this;
  const auto& members = object().get_ref<const Json::object_t&>();
  const auto found = members.find(key);
  if (found == members.end()) return {*document_, nullptr, anchor_, key};
  return {*document_, found->second.is_null() ? nullptr : &found->second, &found->second, key};
}

const Json& Field::object() const {
  if (value_ == nullptr || !value_->is_object()) fail_expecting("an object");
  return *value_;
}

const std::string& Field::text() const {
  if (!is_text()) fail_expecting("a string");
  return value_->get_ref<const std::string&>();
}

double Field::number() const {
  if (value_ == nullptr || !value_->is_number()) fail_expecting("a number");
  return value_->get<double>();
}

std::vector<Field> Field::elements() const {
  if (value_ == nullptr || !value_->is_array()) fail_expecting("an array");
  std::vector<Field> fields;
  for (const Json& element : *value_) fields.emplace_back(*document_, &element, anchor_, key_);
  return fields;
}

Place Field::place() const { return document_->place_of(anchor_); }

void Field::fail_expecting(std::string_view expected) const {
  if (value_ == nullptr) fail(format_text("{} is missing", key_));
  fail(format_text("{} must be {}, got {}", key_, expected,
                   is_text()                 ? excerpt(text())
                   : value_->is_structured() ? format_text("an {}", value_->type_name())
                                             : value_->dump()));
}

Document::Document(std::string_view text, Place start, int wrappers, Extent extent)
    : start_(std::move(start)) {
  // The parser would take a zero byte for the end, and ignore the rest.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    Place{start_.file, start_.line + std::count(text.begin(), text.begin() + zero, '\n')}.fail(
        "broken JSON: it has a zero byte");
  }
  LineCounter counter(text, start_.line);
  std::istream stream(&counter);
  Builder builder(root_, lines_, counter, start_.file, kDeepestManifest + wrappers);
  Json::sax_parse(stream, &builder, Json::input_format_t::json, extent == Extent::whole_text);
  length_ = counter.bytes_read();
}

Place Document::place_of(const Json* member) const {
  for (const MemberLine& known : lines_) {
    if (known.member == member) return {start_.file, known.line};
  }
  return start_;
}

void check_depth(const Field& manifest) {
  if (depth_of(manifest.object()) > kDeepestManifest) fail_too_deep(manifest.place());
}

const Json& member_at(const Json& json, std::string_view path) {
  static const Json absent;
  const size_t slash = path.find('/');
  const auto found = json.find(path.substr(0, slash));
  if (found == json.end()) return absent;
  return slash == std::string_view::npos ? *found : member_at(*found, path.substr(slash + 1));
}

Json number_json(double value) {
  const bool is_whole = value == std::floor(value) && std::abs(value) <= 0x1p53;
  return is_whole ? Json(static_cast<int64_t>(value)) : Json(value);
}

}  // namespace solkern::records

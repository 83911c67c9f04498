#include "records/line_reader.h"

#include <cerrno>
#include <cstring>

namespace solkern::records {
namespace {

constexpr size_t kPieceBytes = 8192;

[[noreturn]] void fail_too_large(const Place& place) {
  place.fail("a manifest may be at most 1 MiB, and a page, record or catalog line 8 MiB");
}

}  // namespace

LineReader::LineReader(std::istream& input, const std::string& file)
    : input_(input), place_{file}, piece_(kPieceBytes, '\0') {
  input_.read(piece_.data(), kLongestFrameHeader);
  if (input_.bad()) place_.fail(std::strerror(errno));
  unread_ = std::string_view(piece_).substr(0, input_.gcount());
  if (!is_compressed(unread_)) return;
  std::string bytes;
  for (; !unread_.empty() && bytes.size() <= kLargestExpansion; unread_ = read_piece()) {
    bytes += unread_;
  }
  decompressor_.emplace(std::move(bytes), place_);
}

std::string_view LineReader::read_piece() {
  if (decompressor_) return decompressor_->next();
  input_.peek();  // Waits for a pipe.
  const auto count = static_cast<size_t>(input_.readsome(piece_.data(), kPieceBytes));
  if (input_.bad()) Place{place_.file}.fail(std::strerror(errno));
  return {piece_.data(), count};
}

bool LineReader::next() {
  line_.clear();
  ++place_.line;
  size_t end = std::string_view::npos;
  while (end == std::string_view::npos) {
    if (unread_.empty()) unread_ = read_piece();
    if (unread_.empty()) break;
    end = unread_.find('\n');
    line_ += unread_.substr(0, end);
    if (line_.size() > kLargestDocument) fail_too_large(place_);
    unread_.remove_prefix(end == std::string_view::npos ? unread_.size() : end + 1);
  }
  if (place_.line == 1 && line_.starts_with("\xEF\xBB\xBF")) line_.erase(0, 3);
  return !line_.empty() || end != std::string_view::npos;
}

bool LineReader::next_with_text() {
  while (next()) {
    if (line_.find_first_not_of(kBlank) != std::string::npos) return true;
  }
  return false;
}

std::string LineReader::rest() {
  std::string text = line_;
  while (next()) {
    text.append("\n").append(line_);
    if (text.size() > kLargestDocument) fail_too_large(place_);
  }
  return text;
}

}  // namespace solkern::records

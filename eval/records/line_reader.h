#pragma once

#include <istream>
#include <optional>

#include "records/decompressor.h"

namespace solkern::records {

inline constexpr std::string_view kBlank = " \t\r\n";

// The lines of a file, plain or compressed. It holds one at a time, and stops reading one that is
// too long.
class LineReader {
 public:
  LineReader(std::istream& input, const std::string& file);

  // Moves to the next line that is not blank.
  bool next_with_text();
  // From this line to the end.
  std::string rest();

  const std::string& line() const { return line_; }
  const Place& place() const { return place_; }

 private:
  bool next();
  // Whatever the input has ready, which is empty only at its end.
  std::string_view read_piece();

  std::istream& input_;
  Place place_;
  std::optional<Decompressor> decompressor_;
  std::string piece_;
  std::string_view unread_;
  std::string line_;
};

}  // namespace solkern::records

#include "cuda/runtime/tuning_table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <sstream>

#include "core/dtype.h"
#include "core/fail.h"
#include "solkern/context.h"

namespace solkern::cuda {
namespace {

constexpr std::string_view kTableTitle = "solkern tuning table";
constexpr std::string_view kDefaultSettings = "default";
constexpr int kHeaderLines = 3;  // The title, the version and the device.
constexpr std::streamsize kMostTableBytes = 1 << 20;
constexpr size_t kLongestExcerpt = 80;

std::vector<std::string> split_words(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

std::string quoted_start(std::string_view text) {
  return format_text("{:?}", text.substr(0, kLongestExcerpt));
}

std::vector<TuningTable::Size> parse_row_sizes(std::string text) {
  std::replace(text.begin(), text.end(), ',', ' ');
  std::vector<TuningTable::Size> sizes;
  for (const std::string& word : split_words(text)) {
    const size_t equals = std::min(word.find('='), word.size() - 1);
    const char* end = word.data() + word.size();
    int64_t value = -1;
    if (std::from_chars(word.data() + equals + 1, end, value).ptr != end || value < 0) {
      fail_argument("a size must be name=number, got {}", quoted_start(word));
    }
    sizes.push_back({word.substr(0, equals), value});
  }
  return sizes;
}

TuningTable::Row parse_row(const std::vector<std::string>& words) {
  if (words.size() != 4) {
    fail_argument("a row must be an op, a dtype, sizes and settings, got {}",
                  quoted_start(join(words, " ")));
  }
  if (std::count(op_names().begin(), op_names().end(), words[0]) == 0) {
    fail_argument("unknown op {}; the ops are {}", quoted_start(words[0]), join(op_names()));
  }
  const auto is_named = [&](DType dtype) { return traits_of(dtype).name == words[1]; };
  const auto* dtype = std::find_if(kAllDTypes.begin(), kAllDTypes.end(), is_named);
  if (dtype == kAllDTypes.end()) fail_argument("unknown dtype {}", quoted_start(words[1]));
  return {words[0], *dtype, parse_row_sizes(words[2]),
          words[3] == kDefaultSettings ? "" : words[3]};
}

std::string header_value(const std::vector<std::string>& words, std::string_view key) {
  if (words.size() < 2 || words[0] != key) {
    fail_argument("expected {:?} and its value, got {}", key, quoted_start(join(words, " ")));
  }
  return join(std::span(words).subspan(1), " ");
}

void parse_header_line(TuningTable& table, int index, const std::vector<std::string>& words) {
  if (index == 0) {
    if (const std::string title = join(words, " "); title != kTableTitle)
      fail_argument("it must begin with {:?} in UTF-8, got {}", kTableTitle, quoted_start(title));
  } else if (index == 1) {
    if (const std::string theirs = header_value(words, "version:"); theirs != version()) {
      fail_argument("it is for solkern {}, and this is {}; run `solkern tune` again",
                    quoted_start(theirs), version());
    }
  } else {
    table.device = header_value(words, "device:");
  }
}

// Of two rows for one call, the second would be ignored.
void require_new_call(const TuningTable& table, const TuningTable::Row& row) {
  for (const TuningTable::Row& earlier : table.rows) {
    if (earlier.has_same_call(row))
      fail_argument("line {} has the same op, dtype and sizes", earlier.line);
  }
}

std::string sizes_text(const std::vector<TuningTable::Size>& sizes) {
  std::string text;
  for (const auto& [name, value] : sizes)
    text += format_text("{}{}={}", text.empty() ? "" : ",", name, value);
  return text;
}

bool names_same_sizes(const TuningTable::Row& row, const CallShape& shape) {
  const auto* end = std::find_if(shape.sizes.begin(), shape.sizes.end(),
                                 [](const NamedSize& size) { return size.name.empty(); });
  return std::equal(row.sizes.begin(), row.sizes.end(), shape.sizes.begin(), end,
                    [](const auto& ours, const auto& calls) { return ours.name == calls.name; });
}

}  // namespace

TuningTable::Row TuningTable::Row::of_call(std::string_view op, const CallShape& shape) {
  Row row{std::string(op), shape.dtype, {}, {}};
  for (const NamedSize& size : shape.sizes) {
    if (!size.name.empty()) row.sizes.push_back({std::string(size.name), size.value});
  }
  return row;
}

bool TuningTable::Row::has_same_call(const Row& other) const {
  return op == other.op && dtype == other.dtype && sizes == other.sizes;
}

TuningTable TuningTable::parse(std::string_view text, const std::string& origin) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  TuningTable table{.device = {}, .origin = origin};
  std::istringstream lines{std::string(text)};
  int number = 0;
  int parsed = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const size_t comment = std::min(line.find('#'), line.size());
    const std::vector<std::string> words = split_words(line.substr(0, comment));
    if (words.empty()) continue;
    try {
      if (parsed < kHeaderLines) {
        parse_header_line(table, parsed++, words);
      } else {
        Row row = parse_row(words);
        row.comment = join(split_words(line.erase(0, comment + 1)), " ");
        row.line = number;
        require_new_call(table, row);
        table.rows.push_back(std::move(row));
      }
    } catch (const Error& error) {
      fail_argument("the tuning table {:?}, line {}: {}", origin, number, error.what());
    }
  }
  if (parsed < kHeaderLines)
    fail_argument("the tuning table {:?} ends before it names a device", origin);
  return table;
}

TuningTable TuningTable::read(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostTableBytes + 1, '\0');
  if (!file.read(text.data(), std::ssize(text)) && !file.eof())
    fail_argument("the tuning table {:?} cannot be read: {}", path, std::strerror(errno));
  if (file.gcount() > kMostTableBytes)
    fail_argument("the tuning table {:?} must be at most {} bytes", path, kMostTableBytes);
  text.resize(file.gcount());
  return parse(text, path);
}

std::string TuningTable::text() const {
  std::string text = format_text("{}\nversion: {}\ndevice: {}\n", kTableTitle, version(), device);
  std::string_view op;
  for (const Row& row : rows) {
    if (row.op != op) text += '\n';
    op = row.op;
    text += format_text("{} {} {} {}{}{}\n", row.op, to_string(row.dtype), sizes_text(row.sizes),
                        row.settings.empty() ? kDefaultSettings : row.settings,
                        row.comment.empty() ? "" : "  # ", row.comment);
  }
  return text;
}

size_t TuningTable::nearest(std::string_view op, const CallShape& shape) const {
  size_t best = rows.size();
  double least = INFINITY;
  for (const Row& row : rows) {
    if (row.op != op || row.dtype != shape.dtype) continue;
    if (!names_same_sizes(row, shape)) {
      fail(row, format_text("the sizes must be like {}, got {}",
                            sizes_text(Row::of_call(op, shape).sizes), sizes_text(row.sizes)));
    }
    // The product of the ratios orders rows as the sum of their logarithms does.
    double distance = 1;
    for (size_t i = 0; i < row.sizes.size(); ++i) {
      const double ours = std::max<double>(row.sizes[i].value, 1);
      const double calls = std::max<double>(shape.sizes.at(i).value, 1);
      distance *= std::max(ours, calls) / std::min(ours, calls);
    }
    if (distance < least) best = &row - rows.data();
    least = std::min(least, distance);
  }
  return best;
}

void TuningTable::fail(const Row& row, std::string_view cause) const {
  fail_argument("the tuning table {:?}, line {}: {}", origin, row.line, cause);
}

}  // namespace solkern::cuda

#include "io/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "core/arithmetic.h"
#include "core/dtype.h"
#include "core/fail.h"
#include "io/atomic_file.h"
#include "io/excerpt.h"
#include "io/machine.h"

namespace solkern::eval {
namespace {

static_assert(std::endian::native == std::endian::little);

using nlohmann::json;
using Entry = SafetensorsReader::Entry;

constexpr uint64_t kLargestHeader = 100'000'000;  // The format's own limit.
constexpr size_t kDeepestHeader = 8;

std::optional<DType> dtype_named(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (traits_of(dtype).safetensors_name == name) return dtype;
  }
  return std::nullopt;
}

// A pass before parsing. The library's parser callback would take quadratic time in the tensors.
class HeaderCheck : public json::json_sax_t {
 public:
  explicit HeaderCheck(const std::string& file) : file_(file) {}

  bool start_object(size_t) override { return open(); }
  bool start_array(size_t) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& name) override {
    if (keys_.back().insert(name).second) return true;
    fail_argument("{}: its header names {} twice", file_, excerpt(name));
  }
  bool parse_error(size_t, const std::string&, const json::exception&) override { return false; }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(int64_t) override { return true; }
  bool number_unsigned(uint64_t) override { return true; }
  bool number_float(double, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(json::binary_t&) override { return true; }

 private:
  bool open() {
    keys_.emplace_back();
    if (keys_.size() <= kDeepestHeader) return true;
    fail_argument("{}: its header is nested too deeply", file_);
  }

  bool close() {
    keys_.pop_back();
    return true;
  }

  const std::string& file_;
  std::vector<std::set<std::string>> keys_;
};

json parse_header(const std::string& file, const std::string& text) {
  HeaderCheck check(file);
  // The parser would take a zero byte for the end, and ignore the rest.
  const bool is_valid = text.find('\0') == std::string::npos && json::sax_parse(text, &check);
  json header = is_valid ? json::parse(text) : json();
  if (!header.is_object()) fail_argument("{}: its header is not a valid JSON object", file);
  return header;
}

Entry parse_entry(const std::string& file, const std::string& name, const json& fields) {
  const auto numbers = [&](const char* key) {
    const auto is_size = [](const json& number) {
      return number.is_number_unsigned() && number.get<uint64_t>() <= INT64_MAX;
    };
    const json list = fields.is_object() ? fields.value(key, json()) : json();
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_size)) {
      fail_argument("{}: tensor {} needs a list of whole numbers as its {}", file, excerpt(name),
                    key);
    }
    return list.get<std::vector<int64_t>>();
  };
  const std::vector<int64_t> offsets = numbers("data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail_argument("{}: tensor {} needs a begin and a later end as its data_offsets", file,
                  excerpt(name));
  }
  const json dtype = fields.value("dtype", json());
  if (!dtype.is_string())
    fail_argument("{}: tensor {} needs a string as its dtype", file, excerpt(name));
  return {dtype, numbers("shape"), offsets[0], offsets[1]};
}

void check_size(const std::string& file, const std::string& name, const Entry& entry) {
  const std::optional<DType> dtype = dtype_named(entry.dtype);
  if (!dtype && entry.dtype != "F64") return;  // It cannot be read, so its size does not matter.
  auto bytes = static_cast<double>(dtype ? size_of(*dtype) : 8);
  for (const int64_t size : entry.shape) bytes = size == 0 ? 0 : bytes * static_cast<double>(size);
  if (bytes != static_cast<double>(entry.end - entry.begin)) {
    fail_argument(
        "{}: tensor {} of dtype {} and shape [{:.200}] needs {} bytes, but its offsets span {}",
        file, excerpt(name), entry.dtype, join(entry.shape), bytes, entry.end - entry.begin);
  }
}

// The tensors must cover the data exactly.
void check_layout(const std::string& file, const std::map<std::string, Entry>& entries,
                  int64_t data_size) {
  std::vector<std::tuple<int64_t, int64_t, std::string>> spans;
  spans.reserve(entries.size());
  for (const auto& [name, entry] : entries) spans.emplace_back(entry.begin, entry.end, name);
  std::sort(spans.begin(), spans.end());
  int64_t covered = 0;
  for (const auto& [begin, end, name] : spans) {
    if (end > data_size) {
      fail_argument("{} is truncated: tensor {} ends at byte {} of its data, which has {}", file,
                    excerpt(name), end, data_size);
    }
    if (begin != covered) {
      fail_argument("{}: tensor {} {} the one before it", file, excerpt(name),
                    begin < covered ? "overlaps" : "leaves a gap after");
    }
    covered = end;
  }
  if (covered < data_size) {
    fail_argument("{} has {} bytes after its last tensor", file, data_size - covered);
  }
}

}  // namespace

SafetensorsReader::SafetensorsReader(const std::filesystem::path& path)
    : name_(format_text("{:?}", path.string())) {
  std::error_code error;
  file_size_ = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) fail_argument("cannot read {}: {}", name_, error.message());
  file_.open(path, std::ios::binary);
  if (!file_) fail_argument("cannot read {}: {}", name_, std::strerror(errno));
  const json header = parse_header(name_, read_header());
  for (const auto& [name, fields] : header.items()) {
    if (name == "__metadata__") continue;
    check_size(name_, name, entries_[name] = parse_entry(name_, name, fields));
  }
  check_layout(name_, entries_, file_size_ - data_start_);
}

std::string SafetensorsReader::read_header() {
  uint64_t length = 0;
  constexpr int64_t kLengthBytes = sizeof(length);
  if (file_size_ < kLengthBytes) {
    fail_argument("{} is truncated: it has only {} bytes", name_, file_size_);
  }
  read_bytes(0, &length, kLengthBytes);
  if (length > kLargestHeader) {
    fail_argument("{} is not a safetensors file: its header would have {} bytes", name_, length);
  }
  data_start_ = kLengthBytes + static_cast<int64_t>(length);
  if (data_start_ > file_size_) {
    fail_argument("{} is truncated: its header ends at byte {} of {}", name_, data_start_,
                  file_size_);
  }
  std::string text(length, ' ');
  read_bytes(kLengthBytes, text.data(), std::ssize(text));
  return text;
}

void SafetensorsReader::read_bytes(int64_t position, void* to, int64_t count) {
  if (!file_.seekg(position).read(static_cast<char*>(to), count)) {
    fail_system("reading {} failed after byte {}", name_, position);
  }
}

HostTensor SafetensorsReader::read(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail_argument("{} has no tensor {:?}", name_, name);
  const Entry& entry = found->second;
  if (entry.dtype == "F64" && entry.shape.empty()) {
    double value = 0;
    read_bytes(data_start_ + entry.begin, &value, sizeof(value));
    HostTensor narrowed(DType::float32, {});
    narrowed.set(0, value);
    return narrowed;
  }
  const std::optional<DType> dtype = dtype_named(entry.dtype);
  if (!dtype) {
    fail_argument("{}: tensor {:?} has dtype {}, not F32, F16, BF16, I32 or I64", name_, name,
                  excerpt(entry.dtype));
  }
  if (entry.shape.size() > Extents::kMaxRank) {
    fail_argument("{}: tensor {:?} has too many axes, {}", name_, name, entry.shape.size());
  }
  require_memory(format_text("tensor {:?}", name), static_cast<double>(entry.end - entry.begin));
  HostTensor tensor(*dtype, Extents(entry.shape));
  read_bytes(data_start_ + entry.begin, tensor.data(), tensor.bytes());
  return tensor;
}

void write_safetensors(const std::filesystem::path& path, const Tensors& tensors) {
  // Wider elements first, so that every tensor is aligned.
  std::vector<const Tensors::value_type*> ordered;
  for (const auto& named : tensors) ordered.push_back(&named);
  std::stable_sort(ordered.begin(), ordered.end(), [](const auto* a, const auto* b) {
    return size_of(a->second.view().dtype()) > size_of(b->second.view().dtype());
  });

  json header = json::object();
  int64_t offset = 0;
  for (const auto* named : ordered) {
    const Tensor view = named->second.view();
    const int64_t end = offset + named->second.bytes();
    header[named->first] = {{"dtype", traits_of(view.dtype()).safetensors_name},
                            {"shape", std::vector(view.shape().begin(), view.shape().end())},
                            {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');
  const uint64_t length = text.size();

  AtomicFile file(path);
  file.write(&length, sizeof(length));
  file.write(text.data(), text.size());
  for (const auto* named : ordered) file.write(named->second.data(), named->second.bytes());
  file.commit();
}

}  // namespace solkern::eval

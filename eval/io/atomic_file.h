#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <string>

namespace solkern::eval {

// Writes beside `path`, and replaces it on commit(). Without a commit, nothing changes.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(const void* data, size_t size);
  void commit();

 private:
  std::string path_;
  std::string temporary_;
  std::FILE* file_ = nullptr;
};

// `cause` is an errno. An unusable path is bad input, and anything else a system failure.
[[noreturn]] void fail_to_write(const std::string& path, int cause);

}  // namespace solkern::eval

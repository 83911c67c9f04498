#include "io/atomic_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "core/fail.h"

namespace solkern::eval {

namespace fs = std::filesystem;

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  std::error_code ignored;  // If the path is unusable, opening it says why.
  const fs::file_status existing = fs::status(path, ignored);
  if (fs::exists(existing)) {
    if (!fs::is_regular_file(existing)) {
      fail_argument("cannot write {:?}: it exists and is not a regular file", path_);
    }
    path_ = fs::canonical(path);  // Replace a link's target, and keep the link.
  }
  temporary_ =
      fs::path(path_).replace_filename(format_text(".solkern-{:08x}", std::random_device()()));
  file_ = std::fopen(temporary_.c_str(), "wbx");
  if (file_ == nullptr) fail_to_write(path_, errno);
  if (fs::exists(existing)) fs::permissions(temporary_, existing.permissions(), ignored);
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  std::remove(temporary_.c_str());
}

void AtomicFile::write(const void* data, size_t size) {
  if (std::fwrite(data, 1, size, file_) != size) fail_to_write(path_, errno);
}

void AtomicFile::commit() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0 ||
      std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail_to_write(path_, errno);
  }
}

void fail_to_write(const std::string& path, int cause) {
  const bool is_bad_path = cause == ENOENT || cause == ENOTDIR || cause == EACCES ||
                           cause == ENAMETOOLONG || cause == EEXIST || cause == EINVAL;
  throw Error(is_bad_path ? ErrorKind::invalid_argument : ErrorKind::system,
              format_text("cannot write {:?}: {}", path, std::strerror(cause)));
}

}  // namespace solkern::eval

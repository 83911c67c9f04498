#include "records/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <set>

#include "core/fail.h"
#include "io/atomic_file.h"
#include "records/document.h"

namespace solkern::records {

namespace fs = std::filesystem;

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  // If opening failed it is negative, and errno says why.
  int number() const { return number_; }

 private:
  int number_;
};

namespace {

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) eval::fail_to_write(folder, error.value());
}

void wait_for_disk(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  if (file.number() < 0 || fsync(file.number()) != 0) eval::fail_to_write(path, errno);
}

}  // namespace

std::string read_bytes(const std::string& path, size_t most_bytes) {
  const Place place{path};
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);  // Opening a pipe would otherwise wait.
  struct stat status {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) place.fail(std::strerror(errno));
  if (!S_ISREG(status.st_mode)) place.fail("it is not a regular file");
  if (static_cast<size_t>(status.st_size) > most_bytes) {
    place.fail(format_text("it may be at most {} bytes, got {}", most_bytes, status.st_size));
  }
  std::string bytes(status.st_size, '\0');
  if (::read(file.number(), bytes.data(), bytes.size()) != status.st_size) {
    place.fail("it cannot be read to its end");
  }
  return bytes;
}

FileBatch::FileBatch(const fs::path& folder)
    : folder_(folder), staging_(folder / ".solkern-staging") {
  make_folder(folder_);
  lock_ = std::make_unique<Descriptor>(folder_, O_RDONLY | O_DIRECTORY);
  if (lock_->number() < 0 || flock(lock_->number(), LOCK_EX) != 0) {
    eval::fail_to_write(folder_, errno);
  }
  fs::remove_all(staging_);  // Leftovers of a writer that was killed.
  make_folder(staging_);
}

FileBatch::~FileBatch() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void FileBatch::add(const std::string& name, std::string_view bytes) {
  numbers_[name] = added_++;
  const Descriptor file(path_of(name), O_WRONLY | O_CREAT | O_EXCL);
  if (file.number() < 0) eval::fail_to_write(folder_ / name, errno);
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.number(), bytes.data(), bytes.size());
    if (written < 0) eval::fail_to_write(folder_ / name, errno);
    bytes.remove_prefix(written);
  }
}

std::string FileBatch::path_of(const std::string& name) const {
  const auto staged = numbers_.find(name);
  if (staged == numbers_.end()) return format_text("{}/{}", folder_.native(), name);
  return format_text("{}/{}", staging_.native(), staged->second);
}

void FileBatch::commit() {
  // Flushing the whole file system also waits for other programs' writes, so it pays only for many.
  constexpr size_t kMostSingleFlushes = 64;
  std::map<size_t, std::string> in_order;
  std::set<fs::path> folders = {folder_};
  for (const auto& [name, number] : numbers_) {
    in_order.emplace(number, name);
    folders.insert((folder_ / name).parent_path());
    if (numbers_.size() <= kMostSingleFlushes) wait_for_disk(path_of(name));
  }
  if (numbers_.size() > kMostSingleFlushes && syncfs(lock_->number()) != 0) {
    eval::fail_to_write(folder_, errno);
  }
  for (const fs::path& folder : folders) make_folder(folder);
  for (const auto& [number, name] : in_order) {
    const fs::path path = folder_ / name;
    if (std::rename(path_of(name).c_str(), path.c_str()) != 0) eval::fail_to_write(path, errno);
  }
  for (const fs::path& folder : folders) wait_for_disk(folder);
  numbers_.clear();
}

}  // namespace solkern::records

#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace solkern::records {

class Descriptor;

// Fails, as bad input, unless it is a regular file of at most `most_bytes`.
std::string read_bytes(const std::string& path, size_t most_bytes);

// Files for one folder. Each appears whole on commit(), and without a commit none does.
// eval::AtomicFile waits for the disk once for each file, which thousands of them cannot afford.
class FileBatch {
 public:
  // Makes the folder, and waits until no other batch has it.
  explicit FileBatch(const std::filesystem::path& folder);
  ~FileBatch();
  FileBatch(const FileBatch&) = delete;
  FileBatch& operator=(const FileBatch&) = delete;

  // `name` is relative to the folder.
  void add(const std::string& name, std::string_view bytes);
  // Where the newest bytes of that name are, if there are any.
  std::string path_of(const std::string& name) const;
  // In the order in which they were added.
  void commit();

 private:
  std::filesystem::path folder_;
  std::filesystem::path staging_;
  std::unique_ptr<Descriptor> lock_;
  std::map<std::string, size_t> numbers_;  // A staged file's name is its number.
  size_t added_ = 0;
};

}  // namespace solkern::records

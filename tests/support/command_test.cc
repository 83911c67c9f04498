#include "support/command_test.h"

#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "core/fail.h"

namespace solkern::test {

testing::AssertionResult is_error(const Outcome& outcome, int status, const std::string& text) {
  if (outcome.status == status && outcome.err.find(text) != std::string::npos &&
      outcome.err.find('\n') == outcome.err.size() - 1) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << outcome.status << ": " << outcome.err;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string program(const std::string& name) {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() / name;
}

CommandTest::CommandTest() {
  std::string pattern = testing::TempDir() + "solkern-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail_system("cannot make {}", pattern);
  root_ = pattern;
  folder_ = root_ / "work";
  std::filesystem::create_directory(folder_);
}

CommandTest::~CommandTest() { std::filesystem::remove_all(root_); }

Outcome CommandTest::solkern(const std::string& arguments, const std::string& before) const {
  const std::string line =
      format_text("cd '{}' && export CUDA_VISIBLE_DEVICES= && ({} '{}' {}) >../out 2>../err",
                  folder_.string(), before, command_, arguments);
  const int status = std::system(line.c_str());
  return {WEXITSTATUS(status), read_file(root_ / "out"), read_file(root_ / "err")};
}

}  // namespace solkern::test

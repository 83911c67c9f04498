// The fixture of the tests that run the solkern command as a user would.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "support/source_tree.h"

namespace solkern::test {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

// The command failed with this status, and one line on standard error that contains `text`.
testing::AssertionResult is_error(const Outcome& outcome, int status, const std::string& text);

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, const std::string& bytes);

// The benchmark's own data, which is not part of the project and may be absent.
inline const std::string kSharedProblems = source_path("../shared/problems");

// A program that was built with the tests, which are one folder below it.
std::string program(const std::string& name);

class CommandTest : public testing::Test {
 protected:
  CommandTest();
  ~CommandTest() override;

  // Runs in folder_, with any real GPU hidden. `before` is shell text that precedes the command.
  Outcome solkern(const std::string& arguments, const std::string& before = "") const;

  std::string command_ = program("solkern");
  std::filesystem::path root_;
  std::filesystem::path folder_;  // Empty at first.
};

}  // namespace solkern::test

// The fuzz target. tests/eval/fuzz/run drives it with libFuzzer, and fuzz_test.cc with seeded
// mutations.
#pragma once

#include <filesystem>
#include <string>

namespace solkern::records {

// Gives the bytes to every reader, which must take them or refuse them as bad input, in one line.
// What is imported must verify, show and import again unchanged. Anything else throws.
// Returns whether any reader took them.
bool feed_readers(const std::string& bytes, const std::filesystem::path& scratch);

}  // namespace solkern::records

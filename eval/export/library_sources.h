// The library's files as they were at the build, and which of them a solution needs.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace solkern::solution {

// As the folders' CMakeLists.txt list them. A file that none lists is a header.
enum class SourceKind { header, host, cuda, sm90a, sm100a, warpgroup };

struct LibraryFile {
  std::string_view path;  // As includes name it.
  SourceKind kind;
  std::string_view text;
};

// The build generates this function.
std::span<const LibraryFile> library_files();

// Texts by their paths.
using Files = std::map<std::string, std::string>;

// Adds a file and every file that it includes.
void add_with_includes(Files& files, const std::string& path, std::string_view text);

// The sources to compile for an op on a GPU of this compute capability: those of the op's folder,
// and of each other folder of which they include a header.
std::vector<std::string> sources_for(const std::string& op, int capability);

}  // namespace solkern::solution

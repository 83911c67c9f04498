#include "export/library_sources.h"

#include <algorithm>
#include <set>

#include "core/fail.h"

namespace solkern::solution {
namespace {

std::string_view text_of(std::string_view path) {
  for (const LibraryFile& file : library_files()) {
    if (file.path == path) return file.text;
  }
  fail_system("this build lacks the source of {}", path);
}

// The folder whose CMakeLists.txt is responsible for the file: "core/", "cuda/gemm/", "ops/<op>/".
std::string folder_of(std::string_view path) {
  const size_t first = path.find('/');
  const size_t second = path.find('/', first + 1);
  return std::string(path.substr(0, (second != std::string_view::npos ? second : first) + 1));
}

bool is_compiled_for(SourceKind kind, int capability) {
  switch (kind) {
    case SourceKind::host:
    case SourceKind::cuda: return true;
    case SourceKind::sm90a: return capability == 90;
    case SourceKind::sm100a: return capability == 100;
    case SourceKind::warpgroup: return capability == 90 || capability == 100;
    case SourceKind::header: break;
  }
  return false;
}

}  // namespace

void add_with_includes(Files& files, const std::string& path, std::string_view text) {
  if (!files.emplace(path, text).second) return;
  constexpr std::string_view kInclude = "#include \"";
  for (size_t at = text.find(kInclude); at != std::string_view::npos;
       at = text.find(kInclude, at)) {
    at += kInclude.size();
    const std::string included(text.substr(at, text.find('"', at) - at));
    add_with_includes(files, included, text_of(included));
  }
}

std::vector<std::string> sources_for(const std::string& op, int capability) {
  std::set<std::string> folders = {"ops/" + op + "/"};
  std::vector<std::string> sources;
  for (size_t known = 0; known < folders.size();) {
    known = folders.size();
    sources.clear();
    Files reached;
    for (const LibraryFile& file : library_files()) {
      if (!is_compiled_for(file.kind, capability) || !folders.contains(folder_of(file.path)))
        continue;
      add_with_includes(reached, sources.emplace_back(file.path), file.text);
    }
    for (const auto& [path, text] : reached) folders.insert(folder_of(path));
  }
  return sources;
}

}  // namespace solkern::solution

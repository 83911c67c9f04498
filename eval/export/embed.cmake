# Writes library_files.cc, which holds the files that files.cmake lists. Each goes by its path below
# ROOT/include, ROOT/src or ROOT/eval.
include(${CMAKE_CURRENT_BINARY_DIR}/files.cmake)
set(entries "")
foreach(kind header host cuda sm90a sm100a warpgroup)
  foreach(file IN LISTS ${kind}_files)
    file(READ ${file} text)
    file(RELATIVE_PATH path ${ROOT} ${file})
    string(REGEX MATCH "/(.*)" path ${path})
    string(APPEND entries "{\"${CMAKE_MATCH_1}\", SourceKind::${kind}, R\"source(${text})source\"},\n")
  endforeach()
endforeach()
file(WRITE library_files.cc "#include \"export/library_sources.h\"

std::span<const solkern::solution::LibraryFile> solkern::solution::library_files() {
  static const LibraryFile files[] = {\n${entries}};
  return files;
}
")

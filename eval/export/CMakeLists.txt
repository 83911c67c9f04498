# `solkern export` holds the library's CUDA back end as text: the sources that the build lists, and
# the headers that they may include.
set(patterns include/solkern/*.h src/*.h src/*.cuh eval/io/named_views.h eval/problems/adapters/*
             eval/export/parts/*)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB_RECURSE header_files CONFIGURE_DEPENDS ${patterns})
list(FILTER header_files EXCLUDE REGEX "/src/(ops/[^/]*/)?cpu/[^/]*$")
set(embedded ${header_files})
get_property(unexported TARGET solkern PROPERTY SOLKERN_UNEXPORTED_SOURCES)
foreach(kind host cuda sm90a sm100a warpgroup)
  string(TOUPPER SOLKERN_${kind}_SOURCES property)
  get_property(${kind}_files TARGET solkern PROPERTY ${property})
  list(REMOVE_ITEM ${kind}_files "" ${unexported})
  list(APPEND embedded ${${kind}_files})
endforeach()
set(lists "")
foreach(kind header host cuda sm90a sm100a warpgroup)
  string(APPEND lists "set(${kind}_files [[${${kind}_files}]])\n")
endforeach()
file(CONFIGURE OUTPUT files.cmake CONTENT "${lists}" @ONLY)
add_custom_command(OUTPUT library_files.cc VERBATIM
                   DEPENDS embed.cmake ${CMAKE_CURRENT_BINARY_DIR}/files.cmake ${embedded}
                   COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

add_library(solkern_export STATIC library_files.cc library_sources.cc solution.cc)
target_link_libraries(solkern_export PUBLIC solkern_problems)
solkern_compile_as_one(solkern_export)
set_source_files_properties(library_files.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

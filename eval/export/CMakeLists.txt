# What `solkern export` needs: the sources of the CUDA back end, as text inside the command.
set(patterns include/solkern/*.h src/core/* src/cuda/* src/ops/* eval/io/named_views.h eval/problems/adapters/* eval/export/parts/*)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB_RECURSE exportable CONFIGURE_DEPENDS ${patterns})
list(FILTER exportable EXCLUDE REGEX "/cpu[^/]*$")
add_custom_command(OUTPUT library_sources.cc DEPENDS embed.cmake ${exportable} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${exportable}"
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
add_library(solkern_export STATIC solution.cc library_sources.cc)
target_link_libraries(solkern_export PUBLIC solkern_problems)
solkern_compile_as_one(solkern_export)

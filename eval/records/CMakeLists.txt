# Reading, storing and ranking, which go through thousands of runs.
add_library(solkern_records STATIC decompressor.cc digest.cc document.cc files.cc import.cc
            line_reader.cc listing.cc page.cc plain_text.cc ranking.cc run.cc samples.cc sealed.cc
            store.cc store_writer.cc trace.cc verify.cc)
target_link_libraries(solkern_records PUBLIC solkern_timing PRIVATE solkern_sha256 solkern_zstd)
solkern_compile_as_one(solkern_records)

# Making and showing single runs.
add_library(solkern_record_views STATIC recording/attest.cc recording/problem_manifests.cc
            recording/recording.cc report/comparison.cc report/details.cc report/site.cc
            report/turns.cc)
target_link_libraries(solkern_record_views PUBLIC solkern_records PRIVATE pantor::inja)
solkern_compile_as_one(solkern_record_views)

foreach(name index.html problems.html run.html style.css)
  file(READ report/${name} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/${name})
endforeach()
configure_file(report/site_files.h.in site_files.h @ONLY)
target_include_directories(solkern_record_views SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# What a recorded run says it was built from. Every build looks again, and rewrites it if it changed.
set(revision ${CMAKE_CURRENT_BINARY_DIR}/revision.cc)
set(compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
if(SOLKERN_HAS_CUDA)
  string(APPEND compiler ", nvcc ${CMAKE_CUDA_COMPILER_VERSION}")
endif()
add_custom_target(solkern_find_revision BYPRODUCTS ${revision} VERBATIM
                  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${revision}
                          -DCOMPILER=${compiler} -P ${CMAKE_CURRENT_SOURCE_DIR}/recording/revision.cmake)
add_library(solkern_revision STATIC ${revision})
target_include_directories(solkern_revision PRIVATE ..)
add_dependencies(solkern_revision solkern_find_revision)

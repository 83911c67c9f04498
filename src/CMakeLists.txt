# The library that users link. It exports only what include/solkern declares.
add_library(solkern SHARED)
add_library(solkern::solkern ALIAS solkern)
target_link_libraries(solkern PRIVATE solkern_options solkern_cuda_runtime)
target_compile_features(solkern PUBLIC cxx_std_20)
target_include_directories(solkern PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# A minor release may add fields to the ops' argument structs. Source code keeps working, but a
# program must be compiled again, so the minor version is part of the library's name.
set_target_properties(solkern PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(core)
add_subdirectory(cpu)
add_subdirectory(cuda)
foreach(op IN LISTS SOLKERN_OPS)
  add_subdirectory(ops/${op})
endforeach()

set_source_files_properties(core/context.cc TARGET_DIRECTORY solkern_host
                            PROPERTIES COMPILE_DEFINITIONS SOLKERN_VERSION="${PROJECT_VERSION}")
if(NOT SOLKERN_HAS_CUDA)
  list(TRANSFORM SOLKERN_OPS REPLACE ".+" "ops/\\0/op.cc" OUTPUT_VARIABLE op_sources)
  set_source_files_properties(${op_sources} TARGET_DIRECTORY solkern_host
                              PROPERTIES COMPILE_DEFINITIONS SOLKERN_WITHOUT_CUDA)
endif()

# The library with its internals visible, for the command, Python and the tests. It is objects and
# not an archive, from which the linker would drop the kernels that register themselves.
get_target_property(objects solkern SOLKERN_OBJECTS)
add_library(solkern_on_gpu INTERFACE)
target_sources(solkern_on_gpu INTERFACE ${objects})
target_link_libraries(solkern_on_gpu INTERFACE solkern_options solkern_cuda_runtime)
if(SOLKERN_HAS_SIMULATOR)
  add_library(solkern_on_simulator INTERFACE)
  target_sources(solkern_on_simulator INTERFACE ${objects} $<TARGET_OBJECTS:ptxsim>)
  target_link_libraries(solkern_on_simulator INTERFACE solkern_options ptxsim)
endif()

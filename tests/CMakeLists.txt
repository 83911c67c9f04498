include(GoogleTest)

file(GLOB test_sources CONFIGURE_DEPENDS support/*.cc ops/*.cc library/*.cc command/*.cc)
if(SOLKERN_HAS_CUDA)
  file(GLOB cuda_test_sources CONFIGURE_DEPENDS cuda/*.cc)
  list(FILTER test_sources EXCLUDE REGEX "_absent\\.cc$")
endif()

# Files are compiled several at a time, since GoogleTest's headers are most of the time for each.
function(solkern_add_tests name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PUBLIC solkern_bench GTest::gtest_main PRIVATE solkern_cuda_options)
  target_compile_options(${name} PRIVATE -O1)
  target_compile_definitions(${name} PRIVATE SOLKERN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_options(${name} INTERFACE -Wl,--wrap=_Znwm)  # To count allocations.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
endfunction()

# Tests use more threads than a small machine has cores.
set(discovery DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

solkern_add_tests(solkern_test_objects ${test_sources} ${cuda_test_sources})
file(GLOB record_test_sources CONFIGURE_DEPENDS records/*.cc fuzz/*.cc)
solkern_add_tests(solkern_record_test_objects ${record_test_sources})
target_link_libraries(solkern_record_test_objects PUBLIC solkern_record_views)
target_compile_options(solkern_record_test_objects PRIVATE -O0)  # They compute nothing.
add_executable(solkern_tests)
target_link_libraries(solkern_tests PRIVATE solkern_test_objects solkern_record_test_objects
                                            solkern_cuda_runtime)
add_dependencies(solkern_tests solkern_command)
gtest_discover_tests(solkern_tests ${discovery})

if(SOLKERN_HAS_SIMULATOR)
  include(simulated.cmake)
endif()

if(NOT SOLKERN_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME InstalledPackage.BuildsAndRunsTheExample
           COMMAND ${CMAKE_COMMAND} -DBUILD_DIR=${PROJECT_BINARY_DIR}
                   -DEXAMPLE_DIR=${PROJECT_SOURCE_DIR}/examples/cpp -DCOMPILER=${CMAKE_CXX_COMPILER}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/installed_package.cmake)
endif()

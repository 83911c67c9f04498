include(GoogleTest)

file(GLOB test_sources CONFIGURE_DEPENDS support/*.cc ops/*.cc library/*.cc command/*.cc)
add_executable(solkern_tests ${test_sources})
target_include_directories(solkern_tests PRIVATE .)
target_link_libraries(solkern_tests PRIVATE solkern_bench GTest::gtest_main)
target_compile_options(solkern_tests PRIVATE -O1)
target_compile_definitions(solkern_tests PRIVATE
                           SOLKERN_COMMAND="$<TARGET_FILE:solkern_command>"
                           SOLKERN_SHARED_DIR="${PROJECT_SOURCE_DIR}/../shared")
target_link_options(solkern_tests PRIVATE -Wl,--wrap=_Znwm)  # To count allocations.
add_dependencies(solkern_tests solkern_command)
gtest_discover_tests(solkern_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     # Tests use more threads than a small machine has cores.
                     PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

if(NOT SOLKERN_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME InstalledPackage.BuildsAndRunsTheExample
           COMMAND ${CMAKE_COMMAND} -DBUILD_DIR=${PROJECT_BINARY_DIR}
                   -DEXAMPLE_DIR=${PROJECT_SOURCE_DIR}/examples/cpp -DCOMPILER=${CMAKE_CXX_COMPILER}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/installed_package.cmake)
endif()

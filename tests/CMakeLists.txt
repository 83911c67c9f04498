include(GoogleTest)

add_library(solkern_test_options INTERFACE)
target_include_directories(solkern_test_options INTERFACE .)
target_link_libraries(solkern_test_options INTERFACE solkern_timing GTest::gtest_main)
target_link_options(solkern_test_options INTERFACE -Wl,--wrap=_Znwm)  # To count allocations.

# solkern_tests runs on this machine, and solkern_sim_tests on the simulator.
add_executable(solkern_tests)
target_link_libraries(solkern_tests PRIVATE solkern_on_gpu)
set(programs solkern_tests)
if(SOLKERN_HAS_SIMULATOR)
  add_executable(solkern_sim_tests)
  target_link_libraries(solkern_sim_tests PRIVATE solkern_on_simulator)
  list(APPEND programs solkern_sim_tests)
endif()

# solkern_add_tests(<name> IN <program>... SOURCES <source>... [LINK <target>...])
#
# The sources are compiled as one, since GoogleTest's headers are most of the time for each. So their
# private names must differ.
function(solkern_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 tests "" "" "IN;SOURCES;LINK")
  add_library(${name} OBJECT ${tests_SOURCES})
  target_link_libraries(${name} PUBLIC solkern_test_options ${tests_LINK})
  solkern_compile_as_one(${name})
  foreach(program IN LISTS tests_IN)
    target_link_libraries(${program} PRIVATE ${name})
  endforeach()
endfunction()

# Tests use more threads than a small machine has cores.
set(discovery DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

add_subdirectory(support)
add_subdirectory(core)
add_subdirectory(ops)
add_subdirectory(eval)
add_subdirectory(docs)
if(SOLKERN_HAS_CUDA)
  add_subdirectory(cuda)
endif()
gtest_discover_tests(solkern_tests ${discovery})
if(SOLKERN_HAS_SIMULATOR)
  add_subdirectory(simulated)
  add_subdirectory(ptxsim)
endif()

if(NOT SOLKERN_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(cmake)
endif()

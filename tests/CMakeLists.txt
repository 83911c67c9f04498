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
add_executable(solkern_tests)
target_link_libraries(solkern_tests PRIVATE solkern_test_objects solkern_cuda_runtime)
add_dependencies(solkern_tests solkern_command)
gtest_discover_tests(solkern_tests ${discovery})

# The same tests of CUDA again, on the simulator, with those that only it can run.
if(SOLKERN_HAS_SIMULATOR)
  file(GLOB simulated_sources CONFIGURE_DEPENDS simulated/*.cc)
  solkern_add_tests(solkern_simulated_objects ${simulated_sources})
  target_link_libraries(solkern_simulated_objects PUBLIC ptxsim)
  add_executable(solkern_sim_tests)
  target_link_libraries(solkern_sim_tests PRIVATE solkern_test_objects solkern_simulated_objects ptxsim)
  add_dependencies(solkern_sim_tests solkern-sim)
  find_path(SOLKERN_CUPTI_HEADER cupti.h HINTS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
  if(SOLKERN_CUPTI_HEADER)
    add_library(fake_cupti SHARED simulated/fake_cupti/fake_cupti.cc)
    target_link_libraries(fake_cupti PRIVATE solkern_cuda_options solkern_warnings)
    set_target_properties(fake_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION ${CUDAToolkit_VERSION_MAJOR}
                          LIBRARY_OUTPUT_DIRECTORY fake_cupti)
    add_dependencies(solkern_sim_tests fake_cupti)
  endif()
  set(slow "*MoreThan65535Heads/cuda:Simulated*.*AtFullSize*")
  gtest_discover_tests(solkern_sim_tests TEST_FILTER "*/cuda:Cuda*:Simulated*-${slow}" TEST_PREFIX Sim.
                       ${discovery} LABELS simulated)
  gtest_discover_tests(solkern_sim_tests TEST_FILTER "${slow}" TEST_PREFIX Sim. ${discovery}
                       LABELS slow)
  foreach(device sm_86 sm_90a sm_100a)
    set(quick "*IsRightInEveryConfiguration/cuda:TransformerBlock.*Mask*/cuda:TransformerBlock.Keeps*/cuda")
    set(command ${CMAKE_COMMAND} -E env PTXSIM_ARCH=${device} OMP_WAIT_POLICY=passive
                $<TARGET_FILE:solkern_sim_tests> --gtest_brief=1)
    add_test(NAME Sim.EveryConfigurationAs_${device} COMMAND ${command} --gtest_filter=${quick})
    add_test(NAME Sim.EveryOpTestAs_${device} COMMAND ${command} --gtest_filter=*/cuda-${slow})
    set_tests_properties(Sim.EveryConfigurationAs_${device} PROPERTIES LABELS simulated)
    set_tests_properties(Sim.EveryOpTestAs_${device} PROPERTIES LABELS slow)
  endforeach()
  add_subdirectory(ptxsim)
endif()

if(NOT SOLKERN_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME InstalledPackage.BuildsAndRunsTheExample
           COMMAND ${CMAKE_COMMAND} -DBUILD_DIR=${PROJECT_BINARY_DIR}
                   -DEXAMPLE_DIR=${PROJECT_SOURCE_DIR}/examples/cpp -DCOMPILER=${CMAKE_CXX_COMPILER}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/installed_package.cmake)
endif()

# The same tests of CUDA again, on the simulator, with those that only it can run.
file(GLOB simulated_sources CONFIGURE_DEPENDS simulated/*.cc)
solkern_add_tests(solkern_simulated_objects ${simulated_sources})
target_link_libraries(solkern_simulated_objects PUBLIC ptxsim)
add_executable(solkern_sim_tests)
target_link_libraries(solkern_sim_tests PRIVATE solkern_test_objects solkern_simulated_objects ptxsim)
add_dependencies(solkern_sim_tests solkern-sim solkern_command)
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
# Small tests would mostly choose mma.sync, so the newer cards have their own main loops forced.
set(devices sm_86 sm_90a sm_100a)
set(tiles 64x64 wgmma128 tcgen128)
set(quick "*IsRightInEveryConfiguration/cuda:*EveryMainLoop/cuda:*.Keeps*/cuda:MlaDecode.*/cuda"
          "TransformerBlock.*Mask*/cuda:SimulatedPaths.*")
list(JOIN quick : quick)
foreach(device tile IN ZIP_LISTS devices tiles)
  set(command ${CMAKE_COMMAND} -E env PTXSIM_ARCH=${device} OMP_WAIT_POLICY=passive
              SOLKERN_CUDA_CONFIG=projection_tile=${tile},gated_tile=${tile},residual_tile=${tile}
              $<TARGET_FILE:solkern_sim_tests> --gtest_brief=1)
  add_test(NAME Sim.EveryConfigurationAs_${device} COMMAND ${command} --gtest_filter=${quick}-${slow})
  add_test(NAME Sim.EveryOpTestAs_${device} COMMAND ${command} --gtest_filter=*/cuda-${slow})
  set_tests_properties(Sim.EveryConfigurationAs_${device} PROPERTIES LABELS simulated COST 100)
  set_tests_properties(Sim.EveryOpTestAs_${device} PROPERTIES LABELS slow)
endforeach()

# A solution is loaded into the tests, and finds the simulator there in place of the CUDA runtime.
get_target_property(cutlass_include nvidia::cutlass::cutlass INTERFACE_INCLUDE_DIRECTORIES)
list(GET cutlass_include 0 cutlass_include)
target_compile_definitions(solkern_simulated_objects PRIVATE SOLKERN_CUTLASS="${cutlass_include}"
                           SOLKERN_PYTHON="${Python_EXECUTABLE}")
target_link_options(solkern_sim_tests PRIVATE -Wl,--export-dynamic-symbol=*cuda[A-Z]*)
if(SOLKERN_PYTHON)
  add_test(NAME Sim.ExportedSolutions COMMAND ${CMAKE_COMMAND} -E env PTXSIM_ARCH=sm_100a
           $<TARGET_FILE:solkern_sim_tests> --gtest_filter=ExportedSolution.*)
  set_tests_properties(Sim.ExportedSolutions PROPERTIES LABELS simulated COST 1000)
endif()
add_subdirectory(ptxsim)

# The tests that only the simulator can run, and the other tests of CUDA again on each of its GPUs.
solkern_add_tests(solkern_simulated_tests IN solkern_sim_tests LINK ptxsim solkern_cuda_options solkern_tuning
                  SOURCES command_test.cc counts_test.cc driver_test.cc paths_test.cc tuning_test.cc)
add_dependencies(solkern_sim_tests solkern-sim solkern_command)
find_path(SOLKERN_CUPTI_HEADER cupti.h HINTS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(SOLKERN_CUPTI_HEADER)
  add_library(fake_cupti SHARED fake_cupti/fake_cupti.cc)
  target_link_libraries(fake_cupti PRIVATE solkern_cuda_options solkern_warnings)
  set_target_properties(fake_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION ${CUDAToolkit_VERSION_MAJOR}
                        LIBRARY_OUTPUT_DIRECTORY ../fake_cupti)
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
          "DeltaServing.*/cuda:StatePools.*/cuda:MlaServing.*/cuda:CausalConv1d.*/cuda"
          "BlockAttention.*/cuda:SimulatedPaths.*:SimulatedDriver.*:CudaWarpgroups.*"
          "HardInputs.*/cuda")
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
# Most of MLA's hard inputs have too few heads to choose the kernel for 64 query rows. Those that
# try every setting reach it above.
set(hard "MlaDecode.Takes*/cuda:MlaDecode.Divides*/cuda:MlaDecode.IsUnaffected*/cuda"
         "MlaDecode.Counts*/cuda:MlaDecode.GivesZero*/cuda:MlaDecode.ReadsAndWrites*/cuda"
         "MlaDecode.KeepsNaN*/cuda:Mla*.Catches*/cuda:MlaServing.Widens*/cuda")
list(JOIN hard : hard)
foreach(device sm_90a sm_100a)
  add_test(NAME Sim.MlaInWarpgroupsAs_${device}
           COMMAND ${CMAKE_COMMAND} -E env PTXSIM_ARCH=${device} OMP_WAIT_POLICY=passive
                   SOLKERN_CUDA_CONFIG=mla_merge=warpgroups $<TARGET_FILE:solkern_sim_tests>
                   --gtest_brief=1 --gtest_filter=${hard}-${slow})
  set_tests_properties(Sim.MlaInWarpgroupsAs_${device} PROPERTIES LABELS simulated)
endforeach()

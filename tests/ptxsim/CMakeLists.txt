include(GoogleTest)

add_executable(ptxsim_tests arithmetic_test.cu bound_test.cu execution_test.cu faults_test.cu
               host_test.cc stock_cub.cu stock_gemms.cu stock_test.cc)
target_link_libraries(ptxsim_tests PRIVATE ptxsim solkern_warnings nvidia::cutlass::cutlass
                                           GTest::gtest_main)
# With -g, a host access to device memory is reported with its line.
target_compile_options(ptxsim_tests PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O1;-g1>"
                       $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
set_target_properties(ptxsim_tests PROPERTIES CUDA_ARCHITECTURES 80-virtual CUDA_RUNTIME_LIBRARY None)
foreach(architecture 90a 100a)
  set(objects ptxsim_tests_sm${architecture})
  add_library(${objects} OBJECT sm${architecture}/faults_test.cu sm${architecture}/stock_gemms.cu)
  target_link_libraries(${objects} PRIVATE ptxsim nvidia::cutlass::cutlass GTest::gtest)
  target_compile_options(${objects} PRIVATE --expt-relaxed-constexpr
                         -gencode=arch=compute_${architecture},code=compute_${architecture})
  set_target_properties(${objects} PROPERTIES CUDA_ARCHITECTURES OFF)
  target_link_libraries(ptxsim_tests PRIVATE ${objects})
endforeach()
target_sources(ptxsim_tests_sm90a PRIVATE sm90a/occupancy_test.cu)
target_sources(ptxsim_tests_sm100a PRIVATE sm100a/pairs_test.cu)
gtest_discover_tests(ptxsim_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_PREFIX Ptxsim.
                     PROPERTIES LABELS ptxsim)

if(NOT SOLKERN_BUILD_COMMAND)
  return()
endif()

solkern_add_tests(solkern_eval_tests IN ${programs} LINK solkern_tuning
                  SOURCES cli/run_test.cc cli/suites_test.cc problems/compare_test.cc
                          problems/hard_inputs_test.cc problems/needed_work_test.cc
                          problems/serving_test.cc timing/score_test.cc timing/trial_test.cc
                          tuning/search_test.cc)
solkern_add_tests(solkern_record_tests IN solkern_tests LINK solkern_record_views
                  SOURCES fuzz/fuzz_test.cc fuzz/readers.cc records/catalog_test.cc records/digest_test.cc
                          records/import_test.cc records/made_records.cc records/ranking_test.cc
                          records/recording_test.cc records/store_test.cc records/trace_test.cc
                          records/turns_test.cc)
add_dependencies(solkern_tests solkern_command)

# For fuzz/run, which links with clang.
get_target_property(library_objects solkern SOLKERN_OBJECTS)
add_library(solkern_archive STATIC EXCLUDE_FROM_ALL ${library_objects})
set_target_properties(solkern_archive PROPERTIES LINKER_LANGUAGE CXX)

# An exported solution is loaded into the tests, and finds the simulator there in place of the CUDA
# runtime. It is built against torch's headers.
if(SOLKERN_HAS_SIMULATOR AND SOLKERN_PYTHON)
  solkern_add_tests(solkern_export_tests IN solkern_sim_tests LINK ptxsim SOURCES export/solution_test.cc)
  get_target_property(cutlass_include nvidia::cutlass::cutlass INTERFACE_INCLUDE_DIRECTORIES)
  list(GET cutlass_include 0 cutlass_include)
  target_compile_definitions(solkern_export_tests PRIVATE SOLKERN_CUTLASS="${cutlass_include}"
                             SOLKERN_PYTHON="${Python_EXECUTABLE}")
  target_link_options(solkern_sim_tests PRIVATE -Wl,--export-dynamic-symbol=*cuda[A-Z]*)
  add_test(NAME Sim.ExportedSolutions COMMAND ${CMAKE_COMMAND} -E env PTXSIM_ARCH=sm_100a
           $<TARGET_FILE:solkern_sim_tests> --gtest_filter=ExportedSolution.*)
  set_tests_properties(Sim.ExportedSolutions PROPERTIES LABELS simulated COST 1000)
endif()

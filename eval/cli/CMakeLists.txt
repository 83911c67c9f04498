add_library(solkern_cli OBJECT bound_report.cc check_and_bench.cc device_options.cc export.cc info.cc
            inputs.cc json.cc
            list.cc main.cc recorder.cc run.cc runs.cc runs_attest.cc runs_cite.cc runs_compare.cc
            runs_import.cc runs_list.cc runs_report.cc runs_show.cc runs_verify.cc selection.cc
            store_option.cc suite_json.cc suite_report.cc suite_result.cc tune.cc)
target_link_libraries(solkern_cli PUBLIC solkern_record_views solkern_revision solkern_export
                                         solkern_solutions solkern_tuning
                      PRIVATE CLI11::CLI11)
solkern_compile_as_one(solkern_cli)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_executable(solkern_command)
target_link_libraries(solkern_command PRIVATE solkern_cli solkern_on_gpu)
set_target_properties(solkern_command PROPERTIES OUTPUT_NAME solkern)
if(SOLKERN_HAS_SIMULATOR)
  add_executable(solkern-sim)
  target_link_libraries(solkern-sim PRIVATE solkern_cli solkern_on_simulator)
endif()

# Everything that judges kernels. Each folder may include those above it, and the library includes
# none of them. A program that links them also links solkern_on_gpu or solkern_on_simulator.
add_library(solkern_eval_options INTERFACE)
target_include_directories(solkern_eval_options INTERFACE .)
target_link_libraries(solkern_eval_options INTERFACE solkern_options)

add_subdirectory(io)
add_subdirectory(reference)
add_subdirectory(problems)
add_subdirectory(timing)
add_subdirectory(solutions)
if(SOLKERN_BUILD_COMMAND)
  add_subdirectory(tuning)
  add_subdirectory(records)
  add_subdirectory(export)
  add_subdirectory(cli)
endif()

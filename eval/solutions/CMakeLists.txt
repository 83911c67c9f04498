# Judging other people's kernels. They run in a Python process, which the command talks to.
add_library(solkern_solutions STATIC channel.cc messages.cc server.cc)
target_link_libraries(solkern_solutions PUBLIC solkern_timing)
solkern_compile_as_one(solkern_solutions)
if(SOLKERN_BUILD_COMMAND)
  target_sources(solkern_solutions PRIVATE remote_solution.cc worker_process.cc)
endif()

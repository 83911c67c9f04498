# Installs the build, moves the installation, and builds and runs the example against it.
set(scratch "${BUILD_DIR}/installed_package_test")
file(REMOVE_RECURSE "${scratch}")

macro(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endmacro()

run(${CMAKE_COMMAND} --install "${BUILD_DIR}" --prefix "${scratch}/first")
file(RENAME "${scratch}/first" "${scratch}/prefix")
run("${scratch}/prefix/bin/solkern" info)
run(${CMAKE_COMMAND} -S "${EXAMPLE_DIR}" -B "${scratch}/example"
    "-DCMAKE_PREFIX_PATH=${scratch}/prefix" "-DCMAKE_CXX_COMPILER=${COMPILER}")
run(${CMAKE_COMMAND} --build "${scratch}/example")
run("${scratch}/example/delta_rule_decode")
file(REMOVE_RECURSE "${scratch}")

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The bindings are objects and not an archive, from which the linker would drop them: each registers
# itself. With Python 3.12 or later they use the stable ABI, so one wheel serves every later Python.
solkern_files_of_ops(op_bindings module/ops/ .cc)
add_library(solkern_bindings OBJECT module/contexts.cc module/linear.cc module/pool_options.cc module/module.cc
            module/problems.cc module/solutions.cc module/torch_tensor.cc ${op_bindings})
target_link_libraries(solkern_bindings PUBLIC solkern_solutions)
nanobind_opt_size(solkern_bindings)
# Each file is short, and its compile time would go to nanobind's headers.
set_target_properties(solkern_bindings PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Links the bindings, with a source that says where calls run, as <folder>/solkern/_core.
function(solkern_add_python_module target folder placement library)
  nanobind_add_module(${target} STABLE_ABI NB_SUPPRESS_WARNINGS ${placement})
  target_include_directories(${target} PRIVATE module)
  target_link_libraries(${target} PRIVATE solkern_bindings ${library})
  # torch has a CUDA runtime of its own, which must not take the place of this module's.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/module/exports.map)
  target_link_options(${target} PRIVATE -Wl,--version-script=${exports})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _core)
  if(NOT SKBUILD)
    # The folder is then the whole package, for PYTHONPATH.
    set(package ${PROJECT_BINARY_DIR}/${folder}/solkern)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
    file(MAKE_DIRECTORY ${package})
    file(GLOB package_files CONFIGURE_DEPENDS solkern/*)
    foreach(path IN LISTS package_files)
      cmake_path(GET path FILENAME name)
      file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
    endforeach()
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/solkern ${package}/solkern SYMBOLIC)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/solkern_command ${package}_command SYMBOLIC)
  endif()
endfunction()

solkern_add_python_module(_core python module/torch_placement.cc solkern_on_gpu)
# The bindings are compiled as nanobind_add_module chose for the module.
get_target_property(nanobind_library _core LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_link_libraries(solkern_bindings PRIVATE ${nanobind_library})

if(SKBUILD)
  set_target_properties(_core solkern_command PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  install(TARGETS _core solkern_command DESTINATION solkern)
  solkern_install_highway(solkern/lib)
elseif(SOLKERN_HAS_SIMULATOR)
  # For the tests alone: a copy of the package whose ops on CPU tensors run on the simulator.
  solkern_add_python_module(python-sim python-sim ../tests/python/simulated_placement.cc
                            solkern_on_simulator)
endif()

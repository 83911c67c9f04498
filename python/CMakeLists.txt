find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# With Python 3.12 or later it uses the stable ABI, so one wheel serves every later Python.
file(GLOB module_sources CONFIGURE_DEPENDS module/*.cc)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${module_sources})
target_link_libraries(_core PRIVATE solkern_problems solkern_on_gpu)
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL)  # torch has a CUDA runtime of its own.

if(SKBUILD)
  set_target_properties(_core solkern_command PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  install(TARGETS _core solkern_command DESTINATION solkern)
  solkern_install_highway(solkern/lib)
else()
  # build/python is then the whole package, for PYTHONPATH.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY solkern)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/solkern)
  file(GLOB package_files CONFIGURE_DEPENDS solkern/*)
  foreach(path IN LISTS package_files)
    cmake_path(GET path FILENAME name)
    file(CREATE_LINK ${path} ${CMAKE_CURRENT_BINARY_DIR}/solkern/${name} SYMBOLIC)
  endforeach()
endif()

# Finds what solkern needs. A package that the system lacks is put in the build tree: from conda-forge
# if micromamba, mamba or conda is on the PATH, and otherwise from its repository at a pinned tag.
include(FetchContent)

set(SOLKERN_DEPENDENCY_DIR "${PROJECT_BINARY_DIR}/dependencies"
    CACHE PATH "Where packages from conda-forge are put; build trees may share it")
find_program(SOLKERN_CONDA NAMES micromamba mamba conda)

# solkern_require(<CMake package> <least version> CONDA <spec> GIT <repository> <tag>
#                 [WITH_RUNTIME] [HEADERS_ONLY])
#
# Each conda package gets a prefix of its own. Unless WITH_RUNTIME is given it comes without conda's
# C++ and OpenMP runtimes, which would otherwise shadow the compiler's. With HEADERS_ONLY, a
# repository's own build is not run.
macro(solkern_require package version)
  cmake_parse_arguments(required "WITH_RUNTIME;HEADERS_ONLY" "CONDA" "GIT" ${ARGN})
  set(required_prefix "${SOLKERN_DEPENDENCY_DIR}/${package}")
  find_package(${package} ${version} CONFIG QUIET HINTS "${required_prefix}")

  if(NOT ${package}_FOUND AND SOLKERN_CONDA AND NOT CMAKE_CROSSCOMPILING)
    message(STATUS "Fetching ${required_CONDA} from conda-forge")
    set(required_flags --yes --quiet --override-channels --channel conda-forge)
    if(NOT required_WITH_RUNTIME)
      list(APPEND required_flags --no-deps)
    endif()
    file(REMOVE_RECURSE "${required_prefix}")
    execute_process(COMMAND "${SOLKERN_CONDA}" create ${required_flags}
                            --prefix "${required_prefix}" "${required_CONDA}" OUTPUT_QUIET)
    find_package(${package} ${version} CONFIG QUIET HINTS "${required_prefix}")
  endif()

  if(NOT ${package}_FOUND)
    list(GET required_GIT 0 required_repository)
    list(GET required_GIT 1 required_tag)
    message(STATUS "Fetching ${required_repository} at ${required_tag}")
    set(required_subdirectory .)
    if(required_HEADERS_ONLY)
      set(required_subdirectory include)
    endif()
    FetchContent_Declare(${package} GIT_REPOSITORY "https://github.com/${required_repository}.git"
                         GIT_TAG ${required_tag} GIT_SHALLOW ON SOURCE_SUBDIR ${required_subdirectory}
                         SYSTEM)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

find_package(OpenMP REQUIRED COMPONENTS CXX)

# These matter only to packages that are built from source.
foreach(option HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_INSTALL HWY_ENABLE_TESTS FMT_INSTALL
               INSTALL_GTEST)
  set(${option} OFF CACHE BOOL "")
endforeach()

solkern_require(hwy 1.2 CONDA libhwy=1.4 GIT google/highway 1.4.0)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

# A shared Highway may live only in the build tree, so an installation carries a private copy.
function(solkern_install_highway destination)
  get_target_property(type hwy::hwy TYPE)
  get_target_property(is_imported hwy::hwy IMPORTED)
  if(is_imported AND type STREQUAL SHARED_LIBRARY)
    install(IMPORTED_RUNTIME_ARTIFACTS hwy::hwy LIBRARY DESTINATION ${destination})
  endif()
endfunction()

solkern_require(fmt 11 CONDA fmt=12 GIT fmtlib/fmt 12.1.0)

if(SOLKERN_BUILD_COMMAND)
  solkern_require(CLI11 2.4 CONDA cli11=2 GIT CLIUtils/CLI11 v2.5.0)
  solkern_require(nlohmann_json 3.11 CONDA nlohmann_json=3.12 GIT nlohmann/json v3.12.0)
endif()
if(SOLKERN_BUILD_TESTS)
  solkern_require(GTest 1.12 CONDA gtest GIT google/googletest v1.17.0 WITH_RUNTIME)
endif()
if(SOLKERN_HAS_CUDA)
  solkern_require(NvidiaCutlass 4 CONDA cutlass=4.3 GIT NVIDIA/cutlass v4.3.5 HEADERS_ONLY)
  if(NOT TARGET nvidia::cutlass::cutlass)
    add_library(nvidia::cutlass::cutlass INTERFACE IMPORTED)
    target_include_directories(nvidia::cutlass::cutlass INTERFACE ${nvidiacutlass_SOURCE_DIR}/include)
  endif()
endif()

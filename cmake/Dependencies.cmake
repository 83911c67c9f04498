# Finds what solkern needs. A package that the system lacks is put in the build tree: from conda-forge
# if micromamba, mamba or conda is on the PATH, and otherwise from its repository at a pinned tag.
# FETCHCONTENT_SOURCE_DIR_<PACKAGE> names a copy of that repository, and is then used in any case.
include(FetchContent)

set(SOLKERN_DEPENDENCY_DIR "${PROJECT_BINARY_DIR}/dependencies"
    CACHE PATH "Where packages from conda-forge are put; build trees may share it")
find_program(SOLKERN_CONDA NAMES micromamba mamba conda)
set(missing_packages "")

# solkern_require(<package> <least version> CONDA <spec>... GIT <repository> <tag>
#                 [FINDER <macro>] [WITH_RUNTIME] [WITHOUT_ITS_BUILD])
#
# Sets <package>_FOUND if a built package is used, and <package>_FROM_SOURCE if its source is. Each
# conda package gets a prefix of its own. Unless WITH_RUNTIME is given it comes without conda's C++
# and OpenMP runtimes, which would otherwise shadow the compiler's.
macro(solkern_require package version)
  cmake_parse_arguments(required "WITH_RUNTIME;WITHOUT_ITS_BUILD" "FINDER" "CONDA;GIT" ${ARGN})
  if(NOT required_FINDER)
    set(required_FINDER solkern_find_config)
  endif()
  set(required_prefix "${SOLKERN_DEPENDENCY_DIR}/${package}")
  string(TOUPPER FETCHCONTENT_SOURCE_DIR_${package} required_source)
  set(required_source "${${required_source}}")

  if(NOT required_source)
    cmake_language(CALL ${required_FINDER} ${package} ${version} "${required_prefix}")
    if(NOT ${package}_FOUND AND SOLKERN_FETCH_DEPENDENCIES AND SOLKERN_CONDA AND NOT CMAKE_CROSSCOMPILING)
      list(JOIN required_CONDA " and " required_names)
      message(STATUS "Fetching ${required_names} from conda-forge")
      set(required_flags --no-deps)
      if(required_WITH_RUNTIME)
        set(required_flags "")
      endif()
      file(REMOVE_RECURSE "${required_prefix}")
      execute_process(COMMAND "${SOLKERN_CONDA}" create --yes --quiet --override-channels
                              --channel conda-forge --prefix "${required_prefix}" ${required_CONDA}
                              ${required_flags} OUTPUT_QUIET)
      cmake_language(CALL ${required_FINDER} ${package} ${version} "${required_prefix}")
    endif()
  endif()

  if(NOT ${package}_FOUND AND (required_source OR SOLKERN_FETCH_DEPENDENCIES))
    list(GET required_GIT 0 required_repository)
    list(GET required_GIT 1 required_tag)
    message(STATUS "Building ${package} from source")
    set(required_subdirectory .)
    if(required_WITHOUT_ITS_BUILD)
      set(required_subdirectory no-such-folder)
    endif()
    FetchContent_Declare(${package} GIT_REPOSITORY "https://github.com/${required_repository}.git"
                         GIT_TAG ${required_tag} GIT_SHALLOW ON GIT_SUBMODULES ""
                         SOURCE_SUBDIR ${required_subdirectory} SYSTEM)
    FetchContent_MakeAvailable(${package})
    set(${package}_FROM_SOURCE ON)
  elseif(NOT ${package}_FOUND)
    list(APPEND missing_packages "${package} ${version}")
  endif()
endmacro()

macro(solkern_find_config package version prefix)
  find_package(${package} ${version} CONFIG QUIET HINTS "${prefix}")
endmacro()

# Distributions ship Mbed TLS without CMake files. The archive comes first, so that an installed
# command needs no library for its SHA-256.
macro(solkern_find_mbedtls package version prefix)
  find_library(SOLKERN_MBEDCRYPTO NAMES libmbedcrypto.a mbedcrypto HINTS "${prefix}/lib")
  find_path(SOLKERN_MBEDTLS_INCLUDE mbedtls/sha256.h HINTS "${prefix}/include")
  if(SOLKERN_MBEDCRYPTO AND SOLKERN_MBEDTLS_INCLUDE)
    set(${package}_FOUND ON)
  else()
    unset(SOLKERN_MBEDCRYPTO CACHE)
  endif()
endmacro()

# Only the archive will do, so that a wheel or an installed command carries its decompressor. A
# packager's build takes the system's library of either kind.
macro(solkern_find_zstd package version prefix)
  set(zstd_names libzstd.a)
  if(NOT SOLKERN_FETCH_DEPENDENCIES AND NOT SKBUILD)
    list(PREPEND zstd_names zstd)
  endif()
  find_library(SOLKERN_ZSTD NAMES ${zstd_names} HINTS "${prefix}/lib")
  find_path(SOLKERN_ZSTD_INCLUDE zstd.h HINTS "${prefix}/include")
  if(SOLKERN_ZSTD AND SOLKERN_ZSTD_INCLUDE)
    set(${package}_FOUND ON)
  else()
    unset(SOLKERN_ZSTD CACHE)
    unset(SOLKERN_ZSTD_INCLUDE CACHE)
  endif()
endmacro()

# inja's own CMake files insist on an installed nlohmann-json.
macro(solkern_find_inja package version prefix)
  if(nlohmann_json_FOUND)
    solkern_find_config(${package} ${version} "${prefix}")
  endif()
endmacro()

function(solkern_add_header_library target directory)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${directory})
endfunction()

# A shared Highway may live only in the build tree, so an installation carries a private copy. A
# packager's build uses the system's.
function(solkern_install_highway destination)
  get_target_property(type hwy::hwy TYPE)
  get_target_property(is_imported hwy::hwy IMPORTED)
  if(is_imported AND type STREQUAL SHARED_LIBRARY AND (SOLKERN_FETCH_DEPENDENCIES OR SKBUILD))
    install(IMPORTED_RUNTIME_ARTIFACTS hwy::hwy LIBRARY DESTINATION ${destination})
  endif()
endfunction()

find_package(OpenMP REQUIRED COMPONENTS CXX)

# These matter only to packages that are built from source.
foreach(option HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_INSTALL HWY_ENABLE_TESTS FMT_INSTALL
               INSTALL_GTEST)
  set(${option} OFF CACHE BOOL "")
endforeach()

solkern_require(hwy 1.2 CONDA libhwy=1.4 GIT google/highway 1.4.0)
if(hwy_FROM_SOURCE AND NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
solkern_require(fmt 11 CONDA fmt=12 GIT fmtlib/fmt 12.1.0)

if(SOLKERN_HAS_CUDA)
  solkern_require(NvidiaCutlass 4 CONDA cutlass=4.3 GIT NVIDIA/cutlass v4.3.5 WITHOUT_ITS_BUILD)
  if(NvidiaCutlass_FROM_SOURCE)
    solkern_add_header_library(nvidia::cutlass::cutlass ${nvidiacutlass_SOURCE_DIR}/include)
  endif()
endif()

if(SOLKERN_BUILD_COMMAND OR SOLKERN_PYTHON OR SOLKERN_BUILD_TESTS)
  solkern_require(nlohmann_json 3.11 CONDA nlohmann_json=3.12 GIT nlohmann/json v3.12.0)
endif()

if(SOLKERN_BUILD_COMMAND)
  solkern_require(CLI11 2.4 CONDA cli11=2 GIT CLIUtils/CLI11 v2.5.0)
  solkern_require(inja 3.5 CONDA inja=3.5 GIT pantor/inja v3.5.0 WITHOUT_ITS_BUILD
                  FINDER solkern_find_inja)
  if(inja_FROM_SOURCE)
    solkern_add_header_library(pantor::inja ${inja_SOURCE_DIR}/include)
  endif()

  solkern_require(mbedtls 2.28 CONDA mbedtls=3.6 GIT Mbed-TLS/mbedtls mbedtls-3.6.3 WITHOUT_ITS_BUILD
                  FINDER solkern_find_mbedtls)
  if(mbedtls_FROM_SOURCE)
    enable_language(C)
    add_library(solkern_sha256 STATIC ${mbedtls_SOURCE_DIR}/library/sha256.c
                                      ${mbedtls_SOURCE_DIR}/library/platform_util.c)
    target_include_directories(solkern_sha256 SYSTEM PUBLIC ${mbedtls_SOURCE_DIR}/include)
  elseif(mbedtls_FOUND)
    solkern_add_header_library(solkern_sha256 ${SOLKERN_MBEDTLS_INCLUDE})
    target_link_libraries(solkern_sha256 INTERFACE ${SOLKERN_MBEDCRYPTO})
  endif()

  solkern_require(zstd 1.3 CONDA zstd=1.5 zstd-static=1.5 GIT facebook/zstd v1.5.7 WITHOUT_ITS_BUILD
                  FINDER solkern_find_zstd)
  if(zstd_FROM_SOURCE)
    enable_language(C)
    file(GLOB zstd_sources ${zstd_SOURCE_DIR}/lib/common/*.c ${zstd_SOURCE_DIR}/lib/decompress/*.c)
    add_library(solkern_zstd STATIC ${zstd_sources})
    target_compile_definitions(solkern_zstd PRIVATE ZSTD_DISABLE_ASM)
    target_include_directories(solkern_zstd SYSTEM PUBLIC ${zstd_SOURCE_DIR}/lib)
  elseif(zstd_FOUND)
    solkern_add_header_library(solkern_zstd ${SOLKERN_ZSTD_INCLUDE})
    target_link_libraries(solkern_zstd INTERFACE ${SOLKERN_ZSTD})
  endif()
endif()

if(SOLKERN_BUILD_TESTS)
  solkern_require(GTest 1.12 CONDA gtest GIT google/googletest v1.17.0 WITH_RUNTIME)
endif()

if(missing_packages)
  list(JOIN missing_packages ", " missing_packages)
  message(FATAL_ERROR "SOLKERN_FETCH_DEPENDENCIES is OFF, and these packages are not installed in at "
                      "least these versions: ${missing_packages}")
endif()

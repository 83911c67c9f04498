# Finds what solkern needs. A package that the system lacks is put in the build tree: from conda-forge
# if micromamba, mamba or conda is on the PATH, and otherwise from its repository at a pinned tag.
include(FetchContent)

set(SOLKERN_DEPENDENCY_DIR "${PROJECT_BINARY_DIR}/dependencies"
    CACHE PATH "Where packages from conda-forge are put; build trees may share it")
find_program(SOLKERN_CONDA NAMES micromamba mamba conda)

function(solkern_fetch_from_conda prefix spec)
  message(STATUS "Fetching ${spec} from conda-forge")
  file(REMOVE_RECURSE "${prefix}")
  execute_process(COMMAND "${SOLKERN_CONDA}" create --yes --quiet --override-channels
                          --channel conda-forge --prefix "${prefix}" "${spec}" ${ARGN} OUTPUT_QUIET)
endfunction()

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
    set(required_flags --no-deps)
    if(required_WITH_RUNTIME)
      set(required_flags "")
    endif()
    solkern_fetch_from_conda("${required_prefix}" "${required_CONDA}" ${required_flags})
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

# Defines solkern_sha256: OpenSSL's SHA-256, linked statically so that no installation must carry
# libcrypto. OpenSSL has no CMake build, so from source only the two files that it takes are compiled.
macro(solkern_require_sha256)
  set(openssl_prefix "${SOLKERN_DEPENDENCY_DIR}/openssl")
  find_library(SOLKERN_LIBCRYPTO libcrypto.a HINTS "${openssl_prefix}/lib")
  find_path(SOLKERN_OPENSSL_INCLUDE openssl/sha.h HINTS "${openssl_prefix}/include")
  if(NOT (SOLKERN_LIBCRYPTO AND SOLKERN_OPENSSL_INCLUDE) AND SOLKERN_CONDA AND NOT CMAKE_CROSSCOMPILING)
    solkern_fetch_from_conda("${openssl_prefix}" libopenssl-static=3 openssl=3 --no-deps)
    unset(SOLKERN_LIBCRYPTO CACHE)
    unset(SOLKERN_OPENSSL_INCLUDE CACHE)
    find_library(SOLKERN_LIBCRYPTO libcrypto.a HINTS "${openssl_prefix}/lib")
    find_path(SOLKERN_OPENSSL_INCLUDE openssl/sha.h HINTS "${openssl_prefix}/include")
  endif()

  if(SOLKERN_LIBCRYPTO AND SOLKERN_OPENSSL_INCLUDE)
    add_library(solkern_sha256 INTERFACE)
    target_include_directories(solkern_sha256 SYSTEM INTERFACE "${SOLKERN_OPENSSL_INCLUDE}")
    target_link_libraries(solkern_sha256 INTERFACE "${SOLKERN_LIBCRYPTO}")
  else()
    message(STATUS "Fetching openssl/openssl at openssl-3.0.19")
    FetchContent_Declare(openssl GIT_REPOSITORY https://github.com/openssl/openssl.git
                         GIT_TAG openssl-3.0.19 GIT_SHALLOW ON GIT_SUBMODULES "")
    FetchContent_MakeAvailable(openssl)
    if(NOT EXISTS "${openssl_BINARY_DIR}/include/openssl/opensslv.h")
      file(MAKE_DIRECTORY "${openssl_BINARY_DIR}")
      foreach(step "perl;${openssl_SOURCE_DIR}/Configure;linux-generic64;no-asm" "make;build_generated")
        execute_process(COMMAND ${step} WORKING_DIRECTORY "${openssl_BINARY_DIR}" OUTPUT_QUIET
                        COMMAND_ERROR_IS_FATAL ANY)
      endforeach()
    endif()
    # By the C++ compiler, since a cross build may name no C compiler.
    set(openssl_files "${openssl_SOURCE_DIR}/crypto/sha/sha256.c" "${openssl_SOURCE_DIR}/crypto/mem_clr.c")
    set_source_files_properties(${openssl_files} PROPERTIES LANGUAGE CXX
                                COMPILE_OPTIONS "-xc;-std=c11;-w")
    add_library(solkern_sha256 STATIC ${openssl_files})
    target_include_directories(solkern_sha256 SYSTEM PUBLIC "${openssl_BINARY_DIR}/include"
                                                            "${openssl_SOURCE_DIR}/include")
  endif()
  target_compile_definitions(solkern_sha256 INTERFACE OPENSSL_API_COMPAT=10101)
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

if(SOLKERN_BUILD_COMMAND OR SOLKERN_PYTHON OR SOLKERN_BUILD_TESTS)
  solkern_require(nlohmann_json 3.11 CONDA nlohmann_json=3.12 GIT nlohmann/json v3.12.0)
endif()
if(SOLKERN_BUILD_COMMAND)
  solkern_require(CLI11 2.4 CONDA cli11=2 GIT CLIUtils/CLI11 v2.5.0)
  if(nlohmann_json_FOUND)
    solkern_require(inja 3.5 CONDA inja=3.5 GIT pantor/inja v3.5.0 HEADERS_ONLY)
  else()  # An installed inja would insist on an installed nlohmann-json.
    FetchContent_Declare(inja GIT_REPOSITORY https://github.com/pantor/inja.git GIT_TAG v3.5.0
                         GIT_SHALLOW ON SOURCE_SUBDIR include)
    FetchContent_MakeAvailable(inja)
  endif()
  if(NOT TARGET pantor::inja)
    add_library(pantor::inja INTERFACE IMPORTED)
    target_include_directories(pantor::inja INTERFACE ${inja_SOURCE_DIR}/include)
  endif()
  solkern_require_sha256()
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

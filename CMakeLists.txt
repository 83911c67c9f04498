cmake_minimum_required(VERSION 3.25)
project(solkern VERSION 0.1.0 LANGUAGES CXX)

option(SOLKERN_BUILD_COMMAND "Build the solkern command" ON)
option(SOLKERN_BUILD_TESTS "Build the tests, which need the command" OFF)
option(SOLKERN_PYTHON "Build the Python module, which needs the command and nanobind" OFF)
option(SOLKERN_CUDA "Build the CUDA back end, if nvcc is found" ON)
set(SOLKERN_GPUS "80 90 100 120" CACHE STRING "The compute capabilities to compile for")
option(SOLKERN_SIMULATOR "Also link the command and the tests against the PTX simulator" OFF)
option(SOLKERN_WARNINGS_AS_ERRORS "Fail on any compiler warning" OFF)
set(SOLKERN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)
include(cmake/CpuKernels.cmake)

# What all of the project's own code is built with.
add_library(solkern_warnings INTERFACE)
target_compile_options(solkern_warnings INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>")
if(SOLKERN_WARNINGS_AS_ERRORS)
  target_compile_options(solkern_warnings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Werror>
                         $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()

# What the library and the code that uses its internals are built with.
add_library(solkern_options INTERFACE)
target_include_directories(solkern_options INTERFACE include src)
target_link_libraries(solkern_options INTERFACE solkern_warnings hwy::hwy fmt::fmt-header-only
                                                OpenMP::OpenMP_CXX)
if(SOLKERN_SANITIZE)
  target_compile_options(solkern_options INTERFACE -fsanitize=${SOLKERN_SANITIZE}
                         -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(solkern_options INTERFACE -fsanitize=${SOLKERN_SANITIZE})
endif()

# The library with its internals visible, for the command and the tests.
set(ops gated_delta_rule gated_mlp merge_attention mla_decode pack_weight ssd_diagonal ssd_scan
        ssd_step transformer_block)
list(TRANSFORM ops REPLACE ".+" "src/ops/\\0/op.cc" OUTPUT_VARIABLE op_sources)
list(TRANSFORM ops REPLACE ".+" "src/ops/\\0/cpu.cc" OUTPUT_VARIABLE op_cpu_kernels)
file(GLOB core_sources CONFIGURE_DEPENDS src/core/*.cc)
add_library(solkern_host OBJECT ${core_sources} src/cpu/parallel.cc src/cuda/context.cc
                                src/cuda/tuning.cc ${op_sources})
target_link_libraries(solkern_host PRIVATE solkern_options)
target_compile_definitions(solkern_host PRIVATE SOLKERN_VERSION="${PROJECT_VERSION}")
solkern_compile_cpu_kernels(solkern_kernels ${op_cpu_kernels} src/cpu/activations.cc
                            src/cpu/attention.cc src/cpu/convert.cc src/cpu/feed_forward.cc
                            src/cpu/linear.cc src/cpu/weight_panels.cc)
include(cmake/CudaKernels.cmake)
set(objects $<TARGET_OBJECTS:solkern_host> ${solkern_cuda_objects} ${solkern_kernels})
add_library(solkern_static STATIC ${objects})
target_link_libraries(solkern_static PUBLIC solkern_options)

# The library that users link. It exports only what include/solkern declares.
add_library(solkern SHARED ${objects})
add_library(solkern::solkern ALIAS solkern)
target_link_libraries(solkern PRIVATE solkern_options solkern_cuda_runtime)
target_compile_features(solkern PUBLIC cxx_std_20)
target_include_directories(solkern PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(solkern PROPERTIES VERSION ${PROJECT_VERSION})

if(SOLKERN_HAS_SIMULATOR)
  add_subdirectory(tools/ptxsim)
endif()

if(SOLKERN_BUILD_COMMAND)
  file(GLOB bench_sources CONFIGURE_DEPENDS src/reference/*.cc src/bench/*.cc
       src/bench/problems/*.cc)
  list(FILTER bench_sources EXCLUDE REGEX "_(cpu|absent)\\.cc$")
  set(bench_cuda_sources src/bench/cuda_absent.cc)
  if(SOLKERN_HAS_CUDA)
    file(GLOB bench_cuda_sources CONFIGURE_DEPENDS src/bench/cuda/*.cc src/bench/cuda/*.cu)
    solkern_compile_for_own_instructions(solkern_native_peak src/bench/cuda/native/products.cu 90 100)
    list(APPEND bench_cuda_sources ${solkern_native_peak})
  endif()
  solkern_compile_cpu_kernels(solkern_peaks src/bench/peaks_cpu.cc)
  add_library(solkern_bench STATIC ${bench_sources} ${bench_cuda_sources} ${solkern_peaks})
  target_link_libraries(solkern_bench PUBLIC solkern_static nlohmann_json::nlohmann_json
                        PRIVATE solkern_cuda_options ${CMAKE_DL_LIBS})

  add_subdirectory(src/records)
  add_subdirectory(src/solution)

  file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.cc)
  add_library(solkern_cli OBJECT ${command_sources})
  target_link_libraries(solkern_cli PUBLIC solkern_record_views solkern_revision solkern_solution
                        PRIVATE CLI11::CLI11)
  # Nothing here is hot, and its header-only libraries are slow to compile.
  set_target_properties(solkern_cli PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(solkern_cli PRIVATE -O0)

  # The linker keeps the first copy of an inline function, so the optimised ones go first.
  add_executable(solkern_command $<TARGET_OBJECTS:solkern_records>)
  target_link_libraries(solkern_command PRIVATE solkern_cli solkern_cuda_runtime)
  set_target_properties(solkern_command PROPERTIES OUTPUT_NAME solkern)
  if(SOLKERN_HAS_SIMULATOR)
    add_executable(solkern-sim)
    target_link_libraries(solkern-sim PRIVATE solkern_cli ptxsim)
  endif()
endif()

if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
if(SOLKERN_PYTHON)
  add_subdirectory(python)
endif()

if(SOLKERN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# Decides which GPUs to compile for, as the list SOLKERN_CAPABILITIES. If there are any, it enables
# the CUDA language and sets SOLKERN_HAS_CUDA.
set(least_nvcc 12.8)
set(all_capabilities 80 90 100 120)
set(simulated_capabilities 80 90 100)

# The environment's value comes first, so that it reaches a build by pip or by make.
set(wanted "${SOLKERN_GPUS}")
if(NOT "$ENV{SOLKERN_GPUS}" STREQUAL "")
  set(wanted "$ENV{SOLKERN_GPUS}")
endif()

if(NOT SOLKERN_CUDA OR wanted STREQUAL none)
  set(capabilities "")
elseif(wanted STREQUAL all)
  set(capabilities ${all_capabilities})
elseif(wanted MATCHES "^(auto|native)$")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE present ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]\n" capabilities "${present}")
  list(TRANSFORM capabilities REPLACE "[.\n]" "")
  list(FILTER capabilities INCLUDE REGEX "^([89].|1..)$")
  if(SOLKERN_SIMULATOR)
    list(APPEND capabilities ${simulated_capabilities})
  elseif(NOT capabilities AND wanted STREQUAL auto)
    set(capabilities ${all_capabilities})
  endif()
elseif(wanted MATCHES "^[0-9 ,;]*$")
  string(REGEX MATCHALL "[0-9]+" capabilities "${wanted}")
  list(FILTER capabilities INCLUDE REGEX "^([89].|1..)$")  # Older GPUs have no kernels.
  if(NOT capabilities)
    set(capabilities 80)
  endif()
else()
  message(FATAL_ERROR "SOLKERN_GPUS must be auto, native, all, none, or compute capabilities such "
                      "as \"80 90\", got \"${wanted}\"")
endif()
list(REMOVE_DUPLICATES capabilities)
list(SORT capabilities COMPARE NATURAL)

set(SOLKERN_HAS_CUDA OFF)
set(SOLKERN_CAPABILITIES "")
if(capabilities)
  include(CheckLanguage)
  if(NOT CMAKE_CUDA_COMPILER)
    unset(CMAKE_CUDA_COMPILER CACHE)  # Look again: it may have been installed since.
  endif()
  check_language(CUDA)
endif()

if(capabilities AND CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
  if(nvcc_banner MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS least_nvcc)
    message(FATAL_ERROR "solkern needs nvcc ${least_nvcc} or later, and ${CMAKE_CUDA_COMPILER} is "
                        "${CMAKE_MATCH_1}. Set SOLKERN_GPUS=none to build the CPU back end alone.")
  endif()

  # Machine code for each. The oldest keeps its PTX, which the driver compiles for any later GPU.
  # The simulator needs the PTX of them all.
  set(CMAKE_CUDA_ARCHITECTURES ${capabilities})
  if(NOT SOLKERN_SIMULATOR)
    list(POP_FRONT CMAKE_CUDA_ARCHITECTURES oldest)
    list(TRANSFORM CMAKE_CUDA_ARCHITECTURES APPEND -real)
    list(PREPEND CMAKE_CUDA_ARCHITECTURES ${oldest})
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # A program links either the real one or the simulator.
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)  # CMake 3.25.1 does not know it can.
  set(CMAKE_CUDA_STANDARD_DEFAULT "")
  set(SOLKERN_HAS_CUDA ON)
  set(SOLKERN_CAPABILITIES ${capabilities})
  list(JOIN capabilities " " listed)
  message(STATUS "Compiling CUDA for compute capabilities ${listed}")
elseif(SOLKERN_SIMULATOR AND SOLKERN_CUDA)
  message(FATAL_ERROR "The simulator runs the CUDA kernels, so it needs nvcc ${least_nvcc} or later "
                      "on the PATH, and a SOLKERN_GPUS other than none")
elseif(capabilities)
  message(STATUS "No nvcc: building the CPU back end alone")
else()
  message(STATUS "Building the CPU back end alone (SOLKERN_GPUS=all adds CUDA)")
endif()

set(SOLKERN_HAS_SIMULATOR OFF)
if(SOLKERN_HAS_CUDA AND SOLKERN_SIMULATOR)
  set(SOLKERN_HAS_SIMULATOR ON)
endif()

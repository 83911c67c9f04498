# Sets SOLKERN_HAS_CUDA, and enables the language, if CUDA is wanted and nvcc is there.
set(SOLKERN_HAS_CUDA OFF)
if(SOLKERN_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    string(REPLACE " " ";" gpus "${SOLKERN_GPUS}")
    list(FILTER gpus INCLUDE REGEX "^([89].|1..)$")
    list(REMOVE_DUPLICATES gpus)
    if(NOT SOLKERN_SIMULATOR)  # That needs each one's PTX too.
      list(TRANSFORM gpus APPEND -real)
    endif()
    if(NOT "80" IN_LIST gpus)
      list(APPEND gpus 80-virtual)  # The driver compiles it for any card that has no code of its own.
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${gpus})
    set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # A program links either the real one or the simulator.
    enable_language(CUDA)
    find_package(CUDAToolkit REQUIRED)
    add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)  # CMake 3.25.1 does not know it can.
    set(CMAKE_CUDA_STANDARD_DEFAULT "")
    set(SOLKERN_HAS_CUDA ON)
  else()
    message(STATUS "No nvcc: building the CPU back end alone")
  endif()
endif()

set(SOLKERN_HAS_SIMULATOR OFF)
if(SOLKERN_HAS_CUDA AND SOLKERN_SIMULATOR)
  set(SOLKERN_HAS_SIMULATOR ON)
endif()

# What host code that calls CUDA, and the kernels, are built with.
add_library(solkern_cuda_options INTERFACE)
# What a program links to reach a real GPU. The static runtime starts without a driver.
add_library(solkern_cuda_runtime INTERFACE)
if(SOLKERN_HAS_CUDA)
  target_include_directories(solkern_cuda_options SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
  # A kernel that spills, or keeps an array in local memory, fails the build.
  # Warning 445 is wrongly given for every lambda that has template parameters and no captures.
  set(kernel_flags --expt-relaxed-constexpr --diag-suppress=445
      -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
  if(SOLKERN_HAS_SIMULATOR)
    list(APPEND kernel_flags --no-compress -lineinfo)
  else()
    list(APPEND kernel_flags -Xfatbin=--compress-all)
  endif()
  target_compile_options(solkern_cuda_options INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:${kernel_flags}>")
  target_link_libraries(solkern_cuda_runtime INTERFACE $<LINK_LIBRARY:WHOLE_ARCHIVE,CUDA::cudart_static>)
endif()

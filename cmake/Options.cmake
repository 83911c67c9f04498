# The compiler options, as targets to link.

# For all of the project's own code.
add_library(solkern_warnings INTERFACE)
target_compile_options(solkern_warnings INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>")
if(SOLKERN_WARNINGS_AS_ERRORS)
  target_compile_options(solkern_warnings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Werror>
                         $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()

# For the library, and for code that uses its internals.
add_library(solkern_options INTERFACE)
target_include_directories(solkern_options INTERFACE ${PROJECT_SOURCE_DIR}/include
                                                     ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(solkern_options INTERFACE solkern_warnings hwy::hwy fmt::fmt-header-only
                                                OpenMP::OpenMP_CXX)
if(SOLKERN_SANITIZE)
  target_compile_options(solkern_options INTERFACE -fsanitize=${SOLKERN_SANITIZE}
                         -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(solkern_options INTERFACE -fsanitize=${SOLKERN_SANITIZE})
endif()

# For the kernels, and for host code that calls CUDA.
add_library(solkern_cuda_options INTERFACE)
# What a program links to reach a real GPU. The static runtime starts without a driver.
add_library(solkern_cuda_runtime INTERFACE)
if(SOLKERN_HAS_CUDA)
  target_include_directories(solkern_cuda_options SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
  # Warning 445 is wrongly given for every lambda that has template parameters and no captures.
  set(kernel_flags --expt-relaxed-constexpr --diag-suppress=445
      -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  # Another nvcc may allot registers otherwise, so a spill must not fail a user's build.
  if(SOLKERN_WARNINGS_AS_ERRORS)
    list(APPEND kernel_flags -Xptxas=--warning-as-error)
  endif()
  if(SOLKERN_HAS_SIMULATOR)
    list(APPEND kernel_flags --no-compress -lineinfo)
  else()
    list(APPEND kernel_flags -Xfatbin=--compress-all)
  endif()
  target_compile_options(solkern_cuda_options INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:${kernel_flags}>")
  # Its include path would make the CPU kernels compile again whenever CUDA is switched on or off.
  target_link_libraries(solkern_cuda_runtime INTERFACE
                        $<LINK_ONLY:$<LINK_LIBRARY:WHOLE_ARCHIVE,CUDA::cudart_static>>)
endif()

# For a target whose headers take longer to compile than its own code, and none of which is hot: its
# files are compiled as one, and optimised lightly.
function(solkern_compile_as_one target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
endfunction()

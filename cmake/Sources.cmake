# How a folder's CMakeLists.txt lists its sources. Each kind of source has its own compiler options.

# CPU kernels are compiled once for each instruction set, and src/core/instruction_set.h picks one
# at run time. Highway's target attributes select the instructions, not -m flags: those would also
# apply to the inline functions that all translation units share.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(SOLKERN_INSTRUCTION_SETS avx512_bf16 avx512 avx2 sse2)
  set(SOLKERN_HIGHWAY_TARGETS HWY_AVX3_ZEN4 HWY_AVX3 HWY_AVX2 HWY_SSE2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(SOLKERN_INSTRUCTION_SETS neon)
  set(SOLKERN_HIGHWAY_TARGETS HWY_NEON_WITHOUT_AES)
else()
  message(FATAL_ERROR "solkern supports x86-64 and AArch64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# Adds sources to the object library <owner>_<kind>, and sets `objects` to that library's name.
macro(solkern_add_objects owner kind)
  set(objects ${owner}_${kind})
  if(NOT TARGET ${objects})
    add_library(${objects} OBJECT)
    target_link_libraries(${objects} PRIVATE solkern_options)
    target_include_directories(${objects} PRIVATE $<TARGET_PROPERTY:${owner},INCLUDE_DIRECTORIES>)
    target_sources(${owner} PRIVATE $<TARGET_OBJECTS:${objects}>)
    set_property(TARGET ${owner} APPEND PROPERTY SOLKERN_OBJECTS $<TARGET_OBJECTS:${objects}>)
  endif()
  target_sources(${objects} PRIVATE ${ARGN})
endmacro()

# The same, for kernels that use the own instructions of those of `capabilities` that the build has.
function(solkern_add_cutlass_objects owner kind capabilities)
  set(targets "")
  foreach(capability IN LISTS capabilities)
    if(capability IN_LIST SOLKERN_CAPABILITIES)
      set(own ${capability}a)
      list(APPEND targets -gencode=arch=compute_${own},code=sm_${own}
           $<$<BOOL:${SOLKERN_HAS_SIMULATOR}>:-gencode=arch=compute_${own},code=compute_${own}>)
    endif()
  endforeach()
  if(ARGN AND targets)
    solkern_add_objects(${owner} ${kind} ${ARGN})
    set_target_properties(${objects} PROPERTIES CUDA_ARCHITECTURES OFF)
    target_link_libraries(${objects} PRIVATE solkern_cuda_options nvidia::cutlass::cutlass)
    target_compile_definitions(${objects} PRIVATE NDEBUG)  # CUTLASS's assertions serialise wgmma.
    target_compile_options(${objects} PRIVATE ${targets})
    if(SOLKERN_WARNINGS_AS_ERRORS)
      set_property(TARGET ${objects} PROPERTY CUDA_COMPILER_LAUNCHER
                   ${PROJECT_SOURCE_DIR}/cmake/refuse_serialised_wgmma ${CMAKE_CUDA_COMPILER_LAUNCHER})
    endif()
  endif()
endfunction()

# solkern_sources(<target> [<kind> <source>...]...), with these kinds:
#
#   HOST          plain C++ that both back ends need
#   CPU_HOST      plain C++ of the CPU back end
#   CPU_KERNELS   compiled once for each instruction set, several as one file: private names must differ
#   CUDA          kernels for every GPU, and host code that calls CUDA
#   SM90A SM100A  kernels that use that architecture's own instructions, and may use CUTLASS
#   WARPGROUP     kernels on src/cuda/warpgroup, which are compiled for both of those architectures
#   WITHOUT_CUDA  what stands in for the CUDA sources in a build without them
#
# `solkern export` builds from the library's HOST, CUDA, SM90A, SM100A and WARPGROUP sources, except
# those that are listed again under UNEXPORTED, since no case of the benchmark uses their kernels.
function(solkern_sources owner)
  cmake_parse_arguments(PARSE_ARGV 1 listed "" ""
                        "HOST;CPU_HOST;CPU_KERNELS;CUDA;SM90A;SM100A;WARPGROUP;WITHOUT_CUDA;UNEXPORTED")
  foreach(kind HOST CUDA SM90A SM100A WARPGROUP UNEXPORTED)
    list(TRANSFORM listed_${kind} PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE paths)
    set_property(TARGET ${owner} APPEND PROPERTY SOLKERN_${kind}_SOURCES ${paths})
  endforeach()

  if(NOT SOLKERN_HAS_CUDA)
    list(APPEND listed_HOST ${listed_WITHOUT_CUDA})
  endif()
  if(listed_HOST OR listed_CPU_HOST)
    solkern_add_objects(${owner} host ${listed_HOST} ${listed_CPU_HOST})
  endif()

  foreach(isa highway_target IN ZIP_LISTS SOLKERN_INSTRUCTION_SETS SOLKERN_HIGHWAY_TARGETS)
    if(listed_CPU_KERNELS)
      solkern_add_objects(${owner} ${isa} ${listed_CPU_KERNELS})
      target_compile_definitions(${objects} PRIVATE SOLKERN_ISA=${isa} HWY_COMPILE_ONLY_STATIC
                                                    HWY_BASELINE_TARGETS=${highway_target})
      # Words are read as floats whatever they hold. Contraction would round a logit and its maximum
      # differently; the kernels ask for each fused multiply-add by name.
      target_compile_options(${objects} PRIVATE -fno-strict-aliasing -fno-math-errno -ffp-contract=off)
      # Highway's headers take longer to compile than most kernels do.
      set_target_properties(${objects} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)
    endif()
  endforeach()

  if(listed_CUDA AND SOLKERN_HAS_CUDA)
    solkern_add_objects(${owner} cuda ${listed_CUDA})
    target_link_libraries(${objects} PRIVATE solkern_cuda_options)
  endif()

  solkern_add_cutlass_objects(${owner} sm90a 90 ${listed_SM90A})
  solkern_add_cutlass_objects(${owner} sm100a 100 ${listed_SM100A})
  solkern_add_cutlass_objects(${owner} warpgroup "90;100" ${listed_WARPGROUP})
endfunction()

# Each folder of src/ops is an op.
file(GLOB SOLKERN_OPS CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src/ops
     ${PROJECT_SOURCE_DIR}/src/ops/*/op.cc)
list(TRANSFORM SOLKERN_OPS REPLACE "/op.cc$" "")

# Sets `result` to this folder's files that are named <prefix><op><suffix>. References, tests and
# bindings are found this way, so that a new op changes no list of theirs.
function(solkern_files_of_ops result prefix suffix)
  list(TRANSFORM SOLKERN_OPS REPLACE ".+" "${prefix}\\0${suffix}" OUTPUT_VARIABLE names)
  file(GLOB found CONFIGURE_DEPENDS ${names})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Sets `name` to the objects of `source`, which uses the own instructions of these architectures and
# is compiled for them alone. If the build is for none of them, the absent.cc beside it stands in.
function(solkern_compile_for_own_instructions name source)
  set(flags)
  foreach(gpu IN LISTS ARGN)
    if(" ${SOLKERN_GPUS} " MATCHES " ${gpu} ")
      list(APPEND flags -gencode=arch=compute_${gpu}a,code=sm_${gpu}a
           $<$<BOOL:${SOLKERN_HAS_SIMULATOR}>:-gencode=arch=compute_${gpu}a,code=compute_${gpu}a>)
    endif()
  endforeach()
  if(NOT flags)
    cmake_path(REPLACE_FILENAME source absent.cc)
  endif()
  add_library(${name} OBJECT ${source})
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES OFF)
  target_link_libraries(${name} PRIVATE solkern_options solkern_cuda_options nvidia::cutlass::cutlass)
  target_compile_definitions(${name} PRIVATE NDEBUG)  # CUTLASS's assertions would serialise wgmma.
  target_compile_options(${name} PRIVATE ${flags})
  set(${name} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

# The CUDA back end, or what stands in for it, as solkern_cuda_objects.
set(cuda_sources src/ops/cuda_absent.cc)
if(SOLKERN_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS src/cuda/*.cc src/cuda/*.cu src/ops/*/cuda.cc src/ops/*/*.cu)
  list(FILTER cuda_sources EXCLUDE REGEX "/(context|tuning)\\.cc$")
  solkern_compile_for_own_instructions(solkern_gemm_sm90a src/cuda/sm90a/gemm.cu 90)
  solkern_compile_for_own_instructions(solkern_gemm_sm100a src/cuda/sm100a/gemm.cu 100)
endif()
add_library(solkern_cuda OBJECT ${cuda_sources})
target_link_libraries(solkern_cuda PRIVATE solkern_options solkern_cuda_options)
set(solkern_cuda_objects $<TARGET_OBJECTS:solkern_cuda> ${solkern_gemm_sm90a} ${solkern_gemm_sm100a})

solkern_sources(solkern
  CUDA conversion.cc linear.cc plan.cc row_kernels.cu sm80_gated.cu sm80_projection.cu
       sm80_residual.cu split_k.cu tensor_map.cc
  SM90A sm90a/gemm.cu
  SM100A sm100a/gemm.cu)
foreach(capability 90 100)
  if(SOLKERN_HAS_CUDA AND NOT capability IN_LIST SOLKERN_CAPABILITIES)
    target_sources(solkern_cuda PRIVATE sm${capability}a/absent.cc)
  endif()
endforeach()

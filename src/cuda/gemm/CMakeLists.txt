solkern_sources(solkern
  CUDA conversion.cc convert_kernel.cu gemv/gemv.cu linear.cc sm80_gated.cu sm80_residual.cu
       split_k.cu tensor_map.cc tiling.cc
  SM90A sm90a/gemm.cu
  SM100A sm100a/gemm.cu sm100a/wide_gemm.cu
  UNEXPORTED gemv/gemv.cu sm100a/wide_gemm.cu)

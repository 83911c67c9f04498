solkern_sources(solkern
  CUDA attention.cc kernel_bfloat16.cu kernel_float16.cu)

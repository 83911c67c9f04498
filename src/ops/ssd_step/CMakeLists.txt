solkern_sources(solkern
  HOST op.cc
  CPU_KERNELS cpu/kernel.cc
  CUDA cuda/plan.cc cuda/strided.cu cuda/tokens.cu cuda/vector.cu)

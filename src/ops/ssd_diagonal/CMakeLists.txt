solkern_sources(solkern
  HOST op.cc
  CPU_KERNELS cpu/kernel.cc
  CUDA cuda/plan.cc cuda/pipelined.cu
  WARPGROUP cuda/warpgroups.cu)

solkern_sources(solkern
  HOST op.cc
  CPU_KERNELS cpu/kernel.cc
  CUDA cuda/guard.cu cuda/layer_norm.cu cuda/plan.cc cuda/projection.cu
  SM90A cuda/sm90a/projection.cu
  SM100A cuda/sm100a/projection.cu)

solkern_sources(solkern
  HOST op.cc
  CPU_KERNELS cpu/kernel.cc
  CUDA cuda/plan.cc cuda/cluster.cu cuda/merge.cu cuda/shares.cu
  WARPGROUP cuda/warpgroups/attend.cu
  UNEXPORTED cuda/warpgroups/attend.cu)

solkern_sources(solkern
  HOST op.cc
  CPU_KERNELS cpu/kernel.cc
  CUDA cuda/plan.cc cuda/scan_plan.cc cuda/split.cc
       cuda/chain.cu cuda/first_pass.cu cuda/paired_scan.cu cuda/scan.cu cuda/step.cu
  WARPGROUP cuda/warpgroup/scan.cu)

solkern_sources(solkern
  HOST context.cc setting.cc tuning.cc
  CUDA copy_kernel.cu gpu.cc launch_plan.cc staging.cc
  WITHOUT_CUDA absent.cc)

solkern_sources(solkern
  CPU_HOST context.cc instruction_set.cc parallel.cc
  CPU_KERNELS activations.cc attention.cc convert.cc feed_forward.cc linear.cc weight_panels.cc)

solkern_sources(solkern
  CUDA attention.cc kept_keys.cu streamed_keys.cu
  WARPGROUP warpgroups.cu
  UNEXPORTED warpgroups.cu)

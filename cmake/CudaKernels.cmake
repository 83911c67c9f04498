# The CUDA back end, or what stands in for it. Sets solkern_cuda_objects.
set(cuda_sources src/ops/cuda_absent.cc)
if(SOLKERN_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS src/cuda/*.cc src/cuda/*.cu src/ops/*/cuda.cc src/ops/*/*.cu)
  list(FILTER cuda_sources EXCLUDE REGEX "/(context|tuning)\\.cc$")
endif()
add_library(solkern_cuda OBJECT ${cuda_sources})
target_link_libraries(solkern_cuda PRIVATE solkern_options solkern_cuda_options)
set(solkern_cuda_objects $<TARGET_OBJECTS:solkern_cuda>)

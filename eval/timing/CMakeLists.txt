add_library(solkern_timing STATIC baseline.cc bound.cc score.cc timer.cc trial.cc)
target_include_directories(solkern_timing PUBLIC ${PROJECT_SOURCE_DIR}/tools/ptxsim/include)
target_link_libraries(solkern_timing PUBLIC solkern_problems PRIVATE ${CMAKE_DL_LIBS})
solkern_sources(solkern_timing
  CPU_KERNELS peaks_cpu.cc
  CUDA cuda/cupti.cc cuda/probes.cu cuda/timer.cc
  WITHOUT_CUDA cuda/absent.cc)

# One file holds the probes of both architectures, so it is compiled for all that the build has.
set(own ${SOLKERN_CAPABILITIES})
list(FILTER own INCLUDE REGEX "^(90|100)$")
if(own)
  solkern_add_objects(solkern_timing native cuda/native/products.cu)
  set_target_properties(${objects} PROPERTIES CUDA_ARCHITECTURES OFF)
  target_link_libraries(${objects} PRIVATE solkern_cuda_options nvidia::cutlass::cutlass)
  target_compile_definitions(${objects} PRIVATE NDEBUG)
  foreach(capability IN LISTS own)
    target_compile_options(${objects} PRIVATE -gencode=arch=compute_${capability}a,code=sm_${capability}a
        $<$<BOOL:${SOLKERN_HAS_SIMULATOR}>:-gencode=arch=compute_${capability}a,code=compute_${capability}a>)
  endforeach()
else()
  solkern_sources(solkern_timing CUDA cuda/native/absent.cc)
endif()

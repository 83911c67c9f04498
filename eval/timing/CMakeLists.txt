add_library(solkern_timing STATIC baseline.cc bound.cc case_result.cc score.cc timer.cc trial.cc
            unused_peaks.cc)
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
  solkern_sources(solkern_timing WARPGROUP cuda/native/products.cu)
else()
  solkern_sources(solkern_timing CUDA cuda/native/absent.cc)
endif()

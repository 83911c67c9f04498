solkern_add_tests(solkern_cuda_tests IN ${programs} LINK solkern_cuda_options
                  SOURCES captured_call.cc context_test.cc mirror.cc warpgroup_test.cc)
solkern_add_cutlass_objects(solkern_cuda_tests warpgroup "90;100" every_product.cu)
if(TARGET solkern_cuda_tests_warpgroup)
  foreach(program IN LISTS programs)
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:solkern_cuda_tests_warpgroup>)
  endforeach()
endif()

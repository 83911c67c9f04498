solkern_add_tests(solkern_cuda_tests IN ${programs} LINK solkern_cuda_options
                  SOURCES captured_call.cc context_test.cc mirror.cc)

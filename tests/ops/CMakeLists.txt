solkern_files_of_ops(sources "" _test.cc)
solkern_add_tests(solkern_op_tests IN ${programs} SOURCES ${sources} mla_serving_test.cc state_pool_test.cc SEPARATELY)

solkern_files_of_ops(sources "" _test.cc)
solkern_add_tests(solkern_op_tests IN ${programs} SEPARATELY
                  SOURCES ${sources} block_attention_test.cc gated_delta_rule_serving_test.cc
                          mla_serving_test.cc state_pool_test.cc)

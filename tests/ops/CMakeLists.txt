solkern_files_of_ops(sources "" _test.cc)
solkern_add_tests(solkern_op_tests IN ${programs}
                  SOURCES ${sources} block_attention_test.cc gated_delta_rule_serving_test.cc
                          mla_serving_test.cc state_pool_test.cc)
# As a single file they would keep one core busy for minutes.
set_target_properties(solkern_op_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 5)

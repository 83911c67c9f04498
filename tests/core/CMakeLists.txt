solkern_add_tests(solkern_core_tests IN ${programs} SOURCES arguments_test.cc contract_test.cc
                  process_test.cc tuning_table_test.cc)

add_library(solkern_tuning STATIC search.cc shared_settings.cc tune_case.cc)
target_link_libraries(solkern_tuning PUBLIC solkern_timing)
solkern_compile_as_one(solkern_tuning)

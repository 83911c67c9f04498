set(benchmark_problems gated_delta_rule.cc gated_mlp.cc mla_decode.cc ssd_diagonal.cc
                       transformer_block.cc)
add_library(solkern_problems STATIC ${benchmark_problems} compare.cc device_choice.cc error_map.cc
            generate.cc judge.cc placement.cc problem.cc random.cc solve.cc
            hard/hard_inputs.cc hard/layers.cc hard/mla.cc hard/recurrences.cc
            serving/convolution.cc serving/delta_rule.cc serving/layers.cc serving/paged_mla.cc
            serving/serving.cc serving/ssd.cc)
# Sanitizers make each file's headers slow to compile. The benchmark's problems share private names.
if(SOLKERN_SANITIZE)
  set_target_properties(solkern_problems PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
  set_source_files_properties(${benchmark_problems} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
target_link_libraries(solkern_problems PUBLIC solkern_io solkern_reference)
solkern_sources(solkern_problems
  CUDA cuda/placement.cc
  WITHOUT_CUDA cuda/absent.cc)

add_library(solkern_problems STATIC compare.cc device_choice.cc error_map.cc gated_delta_rule.cc gated_mlp.cc generate.cc
            judge.cc hard/hard_inputs.cc hard/layers.cc hard/mla.cc hard/recurrences.cc
            mla_decode.cc placement.cc problem.cc random.cc solve.cc ssd_diagonal.cc
            transformer_block.cc serving/convolution.cc serving/delta_rule.cc
            serving/layers.cc serving/paged_mla.cc
            serving/serving.cc serving/ssd.cc)
target_link_libraries(solkern_problems PUBLIC solkern_io solkern_reference)
solkern_sources(solkern_problems
  CUDA cuda/placement.cc
  WITHOUT_CUDA cuda/absent.cc)

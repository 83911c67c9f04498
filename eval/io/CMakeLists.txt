add_library(solkern_io STATIC atomic_file.cc host_tensor.cc machine.cc safetensors.cc)
target_link_libraries(solkern_io PUBLIC solkern_eval_options nlohmann_json::nlohmann_json)

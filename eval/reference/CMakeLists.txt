solkern_files_of_ops(references "" .cc)
add_library(solkern_reference STATIC array.cc layers.cc sequence.cc ${references})
target_link_libraries(solkern_reference PUBLIC solkern_eval_options)

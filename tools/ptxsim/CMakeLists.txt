# Link this in place of the CUDA runtime. It is test equipment, and is never installed.
add_library(ptxsim OBJECT
  bound/call_meter.cc bound/launch_meter.cc
  checks/launch_order.cc checks/memory_access.cc checks/race_detector.cc checks/report.cc
  checks/traffic.cc
  execution/async_work.cc execution/block.cc execution/cluster.cc execution/device_memory.cc
  execution/float_formats.cc execution/grid.cc execution/kernel.cc execution/mbarrier.cc
  execution/register_file.cc execution/shared_matrix.cc execution/special_registers.cc
  execution/symbols.cc execution/tensor_map.cc execution/tensor_memory.cc execution/transfers.cc
  execution/warp.cc
  instructions/async_copy.cc instructions/atomic.cc instructions/bulk_copy.cc
  instructions/cluster.cc instructions/collective.cc instructions/comparison.cc
  instructions/control.cc instructions/conversion.cc instructions/decoder.cc instructions/float.cc
  instructions/integer.cc instructions/logic.cc instructions/matrix.cc instructions/mbarrier.cc
  instructions/memory.cc instructions/tensor_memory.cc instructions/tensor_memory_product.cc
  instructions/warpgroup.cc
  parser/lexer.cc parser/parser.cc parser/syntax.cc
  runtime/api_device.cc runtime/api_launch.cc runtime/api_memory.cc runtime/api_streams.cc
  runtime/api_tensor_map.cc runtime/contexts.cc runtime/cubin.cc runtime/device.cc
  runtime/fat_binary.cc runtime/host_access.cc runtime/simulator.cc runtime/streams.cc)
target_include_directories(ptxsim PUBLIC include PRIVATE .)
target_include_directories(ptxsim SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(ptxsim PRIVATE solkern_warnings fmt::fmt-header-only ${CMAKE_DL_LIBS})
set_target_properties(ptxsim PROPERTIES CXX_VISIBILITY_PRESET default)  # For loaded libraries.
# A simulated product and sum must round twice, as the PTX says.
target_compile_options(ptxsim PRIVATE -ffp-contract=off -fopenmp-simd)
# The simulator reads the PTX out of the program, and reports its source lines.
target_compile_options(ptxsim INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:--no-compress;-lineinfo>")

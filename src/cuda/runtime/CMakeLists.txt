solkern_sources(solkern
  HOST context.cc setting.cc tuning.cc tuning_table.cc
  CUDA copy_kernel.cu driver.cc gpu.cc launch_plan.cc occupancy.cc packed_tail.cu
       pool_views.cc staging.cc tensor_map.cc
  WITHOUT_CUDA absent.cc)

list(TRANSFORM SOLKERN_OPS REPLACE ".+" "\"\\0\"" OUTPUT_VARIABLE op_literals)
list(JOIN op_literals ", " op_literals)
file(GLOB tables CONFIGURE_DEPENDS tables/*.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tables})
set(table_literals "")
foreach(table IN LISTS tables)
  file(READ ${table} text)
  string(APPEND table_literals "R\"table(${text})table\", ")
endforeach()
configure_file(built_in.cc.in built_in.cc @ONLY)
target_sources(solkern_host PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in.cc)

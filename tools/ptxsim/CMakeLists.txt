# Link this in place of the CUDA runtime. It is test equipment, and is never installed.
file(GLOB_RECURSE ptxsim_sources CONFIGURE_DEPENDS *.cc)
add_library(ptxsim OBJECT ${ptxsim_sources})
target_include_directories(ptxsim PUBLIC include PRIVATE .)
target_include_directories(ptxsim SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(ptxsim PRIVATE solkern_warnings fmt::fmt-header-only ${CMAKE_DL_LIBS})
set_target_properties(ptxsim PROPERTIES CXX_VISIBILITY_PRESET default)  # For loaded libraries.
# A simulated product and sum must round twice, as the PTX says.
target_compile_options(ptxsim PRIVATE -ffp-contract=off -fopenmp-simd)
# The simulator reads the PTX out of the program, and reports its source lines.
target_compile_options(ptxsim INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:--no-compress;-lineinfo>")

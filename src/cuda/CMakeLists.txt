# ptx/, tile/ and warpgroup/ hold only headers.
add_subdirectory(attention)
add_subdirectory(gemm)
add_subdirectory(runtime)

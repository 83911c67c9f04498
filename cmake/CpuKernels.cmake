# CPU kernels are compiled once for each instruction set, and src/core/instruction_set.h picks one
# at run time. Highway's target attributes select the instructions, not -m flags: those would also
# apply to the inline functions that all translation units share.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(SOLKERN_INSTRUCTION_SETS avx512_bf16 avx512 avx2 sse2)
  set(SOLKERN_HIGHWAY_TARGETS HWY_AVX3_ZEN4 HWY_AVX3 HWY_AVX2 HWY_SSE2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(SOLKERN_INSTRUCTION_SETS neon)
  set(SOLKERN_HIGHWAY_TARGETS HWY_NEON_WITHOUT_AES)
else()
  message(FATAL_ERROR "solkern supports x86-64 and AArch64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# Compiles these sources for every instruction set, and sets the variable `name` to the objects.
function(solkern_compile_cpu_kernels name)
  set(objects)
  foreach(isa highway_target IN ZIP_LISTS SOLKERN_INSTRUCTION_SETS SOLKERN_HIGHWAY_TARGETS)
    set(kernels ${name}_${isa})
    add_library(${kernels} OBJECT ${ARGN})
    target_link_libraries(${kernels} PRIVATE solkern_options)
    target_compile_definitions(${kernels} PRIVATE SOLKERN_ISA=${isa} HWY_COMPILE_ONLY_STATIC
                                                  HWY_BASELINE_TARGETS=${highway_target})
    # Words are read as floats whatever they hold. Contraction would round a logit and its maximum
    # differently; the kernels ask for each fused multiply-add by name.
    target_compile_options(${kernels} PRIVATE -fno-strict-aliasing -fno-math-errno -ffp-contract=off)
    list(APPEND objects $<TARGET_OBJECTS:${kernels}>)
  endforeach()
  set(${name} ${objects} PARENT_SCOPE)
endfunction()

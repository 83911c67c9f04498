solkern_sources(solkern
  HOST buffer.cc call.cc checker.cc context.cc linear_checks.cc sequence_checks.cc tensor.cc text.cc)

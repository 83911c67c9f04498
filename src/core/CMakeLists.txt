solkern_sources(solkern
  HOST buffer.cc call.cc checker.cc context.cc linear_checks.cc sequences.cc state_pool.cc
       tensor.cc text.cc)

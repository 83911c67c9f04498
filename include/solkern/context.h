#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "solkern/error.h"
#include "solkern/export.h"
#include "solkern/tensor.h"

namespace solkern {

SOLKERN_API std::string_view version();

// The instruction sets that this build has kernels for and this machine can run, fastest first.
SOLKERN_API std::vector<std::string> cpu_instruction_sets();

struct CpuOptions {
  // 0 follows OpenMP's setting at the time of each call.
  int threads = 0;
  // One of cpu_instruction_sets(). If empty: $SOLKERN_INSTRUCTION_SET, or else the fastest.
  std::string instruction_set{};
};

struct CudaOptions {
  // The path of a file from `solkern tune`. If empty: $SOLKERN_TUNING_TABLE, or else the table that
  // is built in for this GPU, if there is one.
  std::string tuning_table{};
};

// Scratch memory for one call, on the context's device and of any alignment. Each op has a function
// that gives the size it needs. An op that is given one allocates nothing; otherwise it uses memory
// that the context keeps until release_workspace() or its own end.
struct Workspace {
  void* data = nullptr;
  size_t size = 0;
};

// Where ops run. One thread may use a context at a time; separate contexts are independent.
class SOLKERN_API Context {
 public:
  static Context cpu(const CpuOptions& options = {});
  // Ops are queued on `stream`, a cudaStream_t, and never wait for it. Throws an ErrorKind::system
  // error that says what is missing if CUDA cannot be used.
  static Context cuda(int device = 0, void* stream = nullptr);
  static Context cuda(int device, void* stream, const CudaOptions& options);

  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  // For later calls. It has no effect on a CPU context.
  void set_stream(void* stream);

  // Frees the memory that was kept for calls without a Workspace; later ones allocate it again. On
  // a GPU it first waits for the stream.
  void release_workspace();

  Device device() const;
  int threads() const;
  // One of cpu_instruction_sets(), or a GPU's architecture such as "sm_90".
  std::string_view instruction_set() const;

  struct State;  // Internal.
  State& state() const { return *state_; }

 private:
  explicit Context(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace solkern

// The two kinds of work that a step can be on a GPU.
#pragma once

#include <functional>

#include "backends/cuda/stream.h"
#include "passes/schedule.h"

namespace alnico::cuda {

// The start of every buffer is a multiple of this.
inline constexpr int kBufferAlignment = 16;

// A generated kernel. Its one argument holds the step's operands, the stream's fault, `numbers`,
// and last the number of the round.
struct KernelLaunch final : Work {
  std::string source;
  std::vector<int64_t> numbers;
  int64_t blocks = 0;
  int threads = 0;
  int64_t rounds = 1;  // It is launched this often in a row.
  bool may_fault = false;
  bool is_elementwise = false;  // Then it asks only for its thread's number, and can join a batch.
};

// A call of a library, with the first element of each operand. The first call is never captured, so
// it may set itself up there. It works on `stream`, with the memory of `owner`.
struct LibraryCall final : Work {
  using Function =
      std::function<void(Stream& owner, Handle stream, std::span<void* const> operands)>;
  explicit LibraryCall(Function function) : call(std::move(function)) {}

  Function call;
};

// Null for a library's call.
inline const KernelLaunch* kernel_of(const Step& step) {
  return dynamic_cast<const KernelLaunch*>(step.work.get());
}

// The source of every kernel that a schedule may launch.
std::vector<const std::string*> kernel_sources(const Schedule& schedule);

}  // namespace alnico::cuda

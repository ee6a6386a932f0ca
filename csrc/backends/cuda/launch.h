// The two kinds of work that a step can be on a GPU.
#pragma once

#include <functional>

#include "backends/cuda/stream.h"
#include "passes/schedule.h"

namespace alnico::cuda {

// The start of every buffer is a multiple of this.
inline constexpr int kBufferAlignment = 16;

// It takes the first element of each operand, and works on `stream`, with the memory of `owner`.
using LaunchFunction =
    std::function<void(Stream& owner, Handle stream, std::span<void* const> operands)>;

// Other ways to do a step, which are timed once its plan has run a few times.
struct Rivals {
  std::string problem;  // Steps with the same text share the choice.
  std::function<std::vector<LaunchFunction>(Stream&, std::span<void* const> operands)> make;
};

struct Launch : Work {
  std::optional<Rivals> rivals;
};

// A generated kernel. Its one argument holds the step's operands, the stream's fault, `numbers`,
// and last the number of the round.
struct KernelLaunch final : Launch {
  std::string source;
  std::vector<int64_t> numbers;
  int64_t blocks = 0;
  int threads = 0;
  int64_t rounds = 1;  // It is launched this often in a row.
  bool may_fault = false;
  bool is_elementwise = false;  // Then it asks only for its thread's number, and can join a batch.
};

// A call of a library. The first is never captured, so it may set itself up there.
struct LibraryCall final : Launch {
  explicit LibraryCall(LaunchFunction function, std::optional<Rivals> others = {})
      : call(std::move(function)) {
    rivals = std::move(others);
  }

  LaunchFunction call;
};

// Null for a library's call.
inline const KernelLaunch* kernel_of(const Step& step) {
  return dynamic_cast<const KernelLaunch*>(step.work.get());
}

// The source of every kernel that a schedule may launch.
std::vector<const std::string*> kernel_sources(const Schedule& schedule);

}  // namespace alnico::cuda

// Replaying a program's launches as a CUDA graph, which saves the host most of its time.
#pragma once

#include "backends/cuda/context.h"

namespace alnico::cuda {

using Addresses = std::vector<std::byte*>;

// A CUDA graph of what `enqueue` gives a stream. Its maker holds the context's `launching`.
class CapturedLaunches {
 public:
  CapturedLaunches(Context& context, FunctionRef<void(Handle)> enqueue);

  void launch(const Stream& stream) const { driver().cuGraphLaunch(graph_, stream.handle()); }

 private:
  Owned graph_{driver().cuGraphExecDestroy};
};

// A graph holds addresses, so it is captured for one stream. Inputs and outputs that keep their
// addresses from run to run, as variables do, are used where they lie. The others are *staged*:
// copied through places behind the arena.
class Replay {
 public:
  // An input or an output.
  struct External {
    int buffer;
    int64_t bytes;
    bool is_input;
    bool is_overwritten;
  };

  // `externals` outlives it.
  Replay(std::span<const External> externals, int64_t steps);

  // Notes where the externals lie in a run, and decides whether that run replays.
  bool should_replay(const Addresses& addresses);
  int64_t staged_bytes() const { return staged_bytes_; }
  // Points the staged buffers in `bases` to their places after `staging`.
  void stage(Addresses& bases, std::byte* staging) const;
  // Copies the staged inputs to those places, or the staged outputs from there.
  void copy_staged(const Stream& stream, const Addresses& bases, bool inputs) const;

  // Captures each of a run's phases with `enqueue(phase, stream)`, unless its graphs still hold.
  void capture(Stream& owner, int phases, FunctionRef<void(int, Handle)> enqueue);
  void launch(const Stream& stream, int phase) const;

  // The steps have changed, so a later run captures them again.
  void forget_capture() { stream_moves_.reset(); }

 private:
  static constexpr int64_t kNotStaged = -1;

  bool fits(const Addresses& addresses) const;
  bool choose_staging();

  std::span<const External> externals_;
  int64_t steps_;
  Addresses latest_;
  std::vector<bool> has_moved_;
  int misses_ = 0, patience_;

  // What the graphs were captured for.
  Addresses bound_;
  std::vector<int64_t> staging_offsets_;
  int64_t staged_bytes_ = 0;
  std::optional<int64_t> stream_moves_;
  std::optional<CapturedLaunches> graphs_[2];
};

// cuBLAS and cuDNN have their quickest kernels for addresses that are multiples of this.
inline constexpr int64_t kArenaAlignment = 256;

}  // namespace alnico::cuda

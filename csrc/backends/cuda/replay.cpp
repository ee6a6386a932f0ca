#include "backends/cuda/replay.h"

namespace alnico::cuda {
namespace {

// A launch takes the host about as long as copying this many bytes takes the GPU.
constexpr int64_t kBytesPerLaunch = 2 << 20;
// The runs without a graph before the first capture, and the most before a later one. Capturing
// costs several runs, so the wait doubles each time.
constexpr int kFirstPatience = 3, kMostPatience = 384;

}  // namespace

CapturedLaunches::CapturedLaunches(Context& context, FunctionRef<void(Handle)> enqueue) {
  const Driver& cu = driver();
  const Handle stream = context.capture_stream();
  Owned captured(cu.cuGraphDestroy);
  cu.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  try {
    enqueue(stream);
  } catch (...) {
    cu.cuStreamEndCapture.unchecked(stream, captured.out());
    throw;
  }
  cu.cuStreamEndCapture(stream, captured.out());
  cu.cuGraphInstantiateWithFlags(graph_.out(), captured, 0);
}

Replay::Replay(std::span<const External> externals, int64_t steps)
    : externals_(externals),
      steps_(steps),
      has_moved_(externals.size()),
      patience_(kFirstPatience) {}

bool Replay::should_replay(const Addresses& addresses) {
  for (size_t i = 0; i < latest_.size(); ++i) {
    if (addresses[i] != latest_[i]) has_moved_[i] = true;
  }
  latest_ = addresses;
  if (fits(addresses)) return true;
  if (++misses_ < patience_) return false;
  misses_ = 0;
  const bool is_worthwhile = choose_staging();
  // A large buffer gets another chance to stay in place. A small one is cheap to go on staging.
  for (size_t i = 0; i < externals_.size(); ++i) {
    if (externals_[i].is_overwritten || externals_[i].bytes > kBytesPerLaunch)
      has_moved_[i] = false;
  }
  return is_worthwhile;
}

bool Replay::fits(const Addresses& addresses) const {
  if (!stream_moves_) return false;
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (staging_offsets_[i] == kNotStaged && addresses[i] != bound_[i]) return false;
  }
  return true;
}

bool Replay::choose_staging() {
  std::vector<int64_t> offsets;
  int64_t bytes = 0, copies = 0;
  for (size_t i = 0; i < externals_.size(); ++i) {
    offsets.push_back(has_moved_[i] ? bytes : kNotStaged);
    if (!has_moved_[i]) continue;
    if (externals_[i].is_overwritten) return false;
    bytes += round_up(externals_[i].bytes, kArenaAlignment);
    ++copies;
  }
  if (copies + bytes / kBytesPerLaunch > steps_) return false;
  staging_offsets_ = std::move(offsets);
  staged_bytes_ = bytes;
  bound_ = latest_;
  stream_moves_.reset();
  patience_ = std::min(2 * patience_, kMostPatience);
  return true;
}

void Replay::stage(Addresses& bases, std::byte* staging) const {
  for (size_t i = 0; i < externals_.size(); ++i) {
    if (staging_offsets_[i] != kNotStaged)
      bases[externals_[i].buffer] = staging + staging_offsets_[i];
  }
}

void Replay::copy_staged(const Stream& stream, const Addresses& bases, bool inputs) const {
  for (size_t i = 0; i < externals_.size(); ++i) {
    const External& external = externals_[i];
    if (staging_offsets_[i] == kNotStaged || external.is_input != inputs) continue;
    std::byte* const place = bases[external.buffer];
    stream.copy(inputs ? place : latest_[i], inputs ? latest_[i] : place, external.bytes);
  }
}

void Replay::capture(Stream& owner, int phases, FunctionRef<void(int, Handle)> enqueue) {
  // Capturing may itself move the workspace.
  while (stream_moves_ != owner.moves()) {
    const int64_t moves = owner.moves();
    stream_moves_.reset();
    for (int phase = 0; phase < phases; ++phase)
      graphs_[phase].emplace(owner.context(), [&](Handle stream) { enqueue(phase, stream); });
    stream_moves_ = moves;
  }
}

void Replay::launch(const Stream& stream, int phase) const { graphs_[phase]->launch(stream); }

}  // namespace alnico::cuda

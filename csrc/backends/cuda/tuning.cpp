#include "backends/cuda/tuning.h"

#include <cstdlib>
#include <map>

#include "backends/cuda/replay.h"
#include "backends/cuda/stopwatch.h"

namespace alnico::cuda {
namespace {

// Loading a library's kernel takes as long as thousands of smaller steps.
constexpr double kFewestTunedFlops = 2e9;
constexpr int64_t kFewestTunedResults = 1 << 22;
constexpr int kTimedLaunches = 4;
// A smaller gain could be noise.
constexpr double kWinningRatio = 0.97;
constexpr size_t kMostRememberedChoices = 4096;

const std::optional<Rivals>& rivals_of(const Step& step) { return step.work_as<Launch>().rivals; }

// As a graph, because a library's call can take the host longer than it takes the GPU.
double seconds_of(Stream& stream, FunctionRef<void(Handle)> launch) {
  launch(stream.handle());  // The first may load its kernel, or move the workspace.
  const CapturedLaunches launches(stream.context(), [&](Handle captured) {
    for (int i = 0; i < kTimedLaunches; ++i) launch(captured);
  });
  Stopwatch stopwatch;
  launches.launch(stream);  // This keeps the GPU busy while the host gives it the rest.
  stopwatch.mark(stream.handle());
  launches.launch(stream);
  stopwatch.mark(stream.handle());
  stream.wait();
  double seconds;
  stopwatch.read({&seconds, 1});
  return seconds;
}

}  // namespace

bool is_worth_tuning(const Step& step) {
  static const char* const setting = std::getenv("ALNICO_CUDA_TUNE");
  if (!rivals_of(step) || (setting && std::string_view(setting) == "0")) return false;
  return step.flops >= kFewestTunedFlops || step.outputs[0].layout.size() >= kFewestTunedResults;
}

LaunchFunction quickest_rival(const Step& step, Stream& stream, std::span<void* const> operands,
                              FunctionRef<void(Handle)> launch_own) {
  static std::mutex mutex;
  static auto& choices = *new std::map<std::pair<Context*, std::string>, LaunchFunction>;
  const std::lock_guard lock(mutex);
  const Rivals& rivals = *rivals_of(step);
  const std::pair key(&stream.context(), rivals.problem);
  if (const auto found = choices.find(key); found != choices.end()) return found->second;

  LaunchFunction quickest;
  double to_beat = kWinningRatio * seconds_of(stream, launch_own);
  try {
    for (const LaunchFunction& rival : rivals.make(stream, operands)) {
      const double seconds = seconds_of(stream, [&](Handle on) { rival(stream, on, operands); });
      if (seconds < to_beat) quickest = rival, to_beat = seconds;
    }
  } catch (const Error&) {
    // The library is missing or has no room, and the step works without it.
  }
  if (choices.size() >= kMostRememberedChoices) choices.clear();
  return choices[key] = quickest;
}

}  // namespace alnico::cuda

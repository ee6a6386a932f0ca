#include "backends/cuda/tuning.h"

#include <cstdlib>
#include <map>

#include "backends/cuda/stopwatch.h"

namespace alnico::cuda {
namespace {

// Loading a library's kernel takes as long as thousands of smaller steps.
constexpr double kFewestTunedFlops = 2e9;
constexpr int kTimedLaunches = 4;
// A smaller gain could be noise.
constexpr double kWinningRatio = 0.97;
constexpr size_t kMostRememberedChoices = 4096;

const std::optional<Rivals>& rivals_of(const Step& step) { return step.work_as<Launch>().rivals; }

double seconds_of(const Stream& stream, FunctionRef<void()> launch) {
  launch();  // The first may load its kernel.
  Stopwatch stopwatch;
  stopwatch.mark(stream.handle());
  for (int i = 0; i < kTimedLaunches; ++i) launch();
  stopwatch.mark(stream.handle());
  stream.wait();
  double seconds;
  stopwatch.read({&seconds, 1});
  return seconds;
}

}  // namespace

bool is_worth_tuning(const Step& step) {
  static const char* const setting = std::getenv("ALNICO_CUDA_TUNE");
  return rivals_of(step) && step.flops >= kFewestTunedFlops &&
         !(setting && std::string_view(setting) == "0");
}

LaunchFunction quickest_rival(const Step& step, Stream& stream, std::span<void* const> operands,
                              FunctionRef<void()> launch_own) {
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
      const double seconds = seconds_of(stream, [&] { rival(stream, stream.handle(), operands); });
      if (seconds < to_beat) quickest = rival, to_beat = seconds;
    }
  } catch (const Error&) {
    // The library is missing or has no room, and the step works without it.
  }
  if (choices.size() >= kMostRememberedChoices) choices.clear();
  return choices[key] = quickest;
}

}  // namespace alnico::cuda

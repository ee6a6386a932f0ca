#include "runtime/compile_options.h"

#include "core/os/cpu_count.h"
#include "runtime/devices.h"

namespace alnico {
namespace {

constexpr std::string_view kPrecisions[] = {"exact", "fast", "float16", "bfloat16"};

}  // namespace

const CompileOptions& validated(const CompileOptions& options) {
  const int level = options.optimization_level;
  if (level != 0 && level != 1)
    fail(ErrorKind::value, "expected an optimization_level of 0 or 1, got ", level);
  if (options.threads < 0 || options.threads > kMaxThreads)
    fail(ErrorKind::value, "expected from 1 to ", kMaxThreads, " threads, got ", options.threads);
  backend_for(options.device);
  return options;
}

Precision parse_precision(std::string_view name) {
  const auto found = std::ranges::find(kPrecisions, name);
  if (found == std::end(kPrecisions))
    fail(ErrorKind::value, "expected precision '", join(kPrecisions, "' or '"), "', got '", name,
         "'");
  return static_cast<Precision>(found - kPrecisions);
}

std::string to_string(Precision precision) { return cat(kPrecisions[static_cast<int>(precision)]); }

bool is_efficiency(std::string_view profile) {
  if (profile != "performance" && profile != "efficiency")
    fail(ErrorKind::value, "expected profile 'performance' or 'efficiency', got '", profile, "'");
  return profile == "efficiency";
}

}  // namespace alnico

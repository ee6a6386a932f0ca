#include "passes/nan_checks.h"

#include "backends/cpu/kernel.h"
#include "core/copy.h"
#include "core/numeric_errors.h"

namespace alnico::cpu {
namespace {

void run_debug_nans(const Launch& launch) {
  const auto flag = [&](int i) { return *launch.inputs[i].data<bool>(); };
  const bool has_nan = flag(1), was_given_nan = flag(2), has_new_infinity = flag(3);
  const std::string& operation = launch.attrs["operation"].text();
  if (has_nan)
    throw FloatingPointError(cat(operation, was_given_nan ? " was given NaN" : " gave NaN"));
  if (has_new_infinity) throw FloatingPointError(cat(operation, " gave an infinity"));
  copy(launch.outputs[0], launch.inputs[0]);
}

const Registration nan_check_operations = {{ops::debug_nans, {.run = run_debug_nans}}};

}  // namespace
}  // namespace alnico::cpu

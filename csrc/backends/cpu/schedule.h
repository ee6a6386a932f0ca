// The CPU's part in making a schedule: a function for each step.
#pragma once

#include <functional>

#include "backends/cpu/kernel.h"
#include "passes/schedule.h"

namespace alnico::cpu {

// How a step on images of shape (batch, channels, rows, columns) runs on a band of their rows.
struct Banding {
  // Output row r reads `extent` rows of the first input, from r * stride - before on.
  struct Rows {
    int64_t extent = 1, stride = 1, before = 0;

    bool operator==(const Rows&) const = default;
  };

  Rows rows;
  // The inputs that are cut as the output is, or the first as `rows` says. They broadcast to it.
  std::vector<int> images;
  // `before` is the padding above the band.
  std::function<void(Views inputs, Views outputs, int64_t before)> run;
};

struct StepFunction final : Work {
  using Function = std::function<void(Views inputs, Views outputs)>;
  explicit StepFunction(Function function, std::optional<Banding> in_bands = {})
      : run(std::move(function)), banding(std::move(in_bands)) {}

  Function run;
  std::optional<Banding> banding;
};

Schedule make_schedule(const Graph& graph, const CompileOptions& options);

}  // namespace alnico::cpu

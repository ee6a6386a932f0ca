#include "backends/cpu/bands.h"

#include <cstring>

#include "backends/cpu/schedule.h"
#include "core/arrangement.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int kRowAxis = 2;
// An image that is no larger stays in a core's L2 anyway.
constexpr int64_t kCachedBytes = 512 << 10;
// A band takes about this much of the largest image, and has pixels enough to pay for each call.
constexpr int64_t kBandBytes = 128 << 10, kLeastBandPixels = 96;

const std::optional<Banding>& banding_in(const Step& step) {
  return step.work_as<StepFunction>().banding;
}

bool has_window(const Step& step) { return banding_in(step)->rows != Banding::Rows(); }

int64_t row_bytes(const Layout& image) {
  return image.shape[1] * image.shape[3] * size_of(image.dtype);
}

// Some rows of one image of a batch.
struct Band {
  int64_t image, top, count;

  int64_t end() const { return top + count; }
  View of(const View& images) const {
    return images.with(images.sliced(0, image, 1).sliced(kRowAxis, top, count));
  }
};

// Steps of which each alone reads the result of the one before, and at most one has a window.
class Pipeline {
 public:
  explicit Pipeline(std::vector<Step> steps) : steps_(std::move(steps)) {
    window_ = std::ranges::find_if(steps_, has_window) - steps_.begin();
    if (window_ == std::ssize(steps_)) window_ = 0;
    for (int i = 0; i + 1 < std::ssize(steps_); ++i)
      largest_bytes_ = std::max(largest_bytes_, result(i).bytes());
    const Layout& out = result(steps_.size() - 1);
    const int64_t bytes_per_row = largest_bytes_ / (out.shape[0] * out.shape[kRowAxis]);
    height_ = std::max(kBandBytes / (bytes_per_row + 1), ceil_div(kLeastBandPixels, out.shape[3]));
  }

  // Those of each step in turn, without what the step before hands on.
  Operands inputs() const {
    Operands all;
    for (int i = 0; i < std::ssize(steps_); ++i) {
      for (const Operand& input : steps_[i].inputs) {
        if (!is_handed_on(i, input)) all.push_back(input);
      }
    }
    return all;
  }

  void operator()(Views inputs, Views outputs) const {
    const int64_t threads = available_threads();
    // With enough threads each one's share is cached, and bands would only repeat their edges.
    if (largest_bytes_ <= threads * kCachedBytes / 2) return run_whole(inputs, outputs[0]);
    const int64_t rows = outputs[0].shape[0] * outputs[0].shape[kRowAxis],
                  parts = std::min(threads, rows);
    parallel_tasks(parts, [&](int64_t part) {
      run_rows(inputs, outputs[0], rows * part / parts, rows * (part + 1) / parts);
    });
  }

 private:
  using StepViews = SmallVector<View, 8>;

  const Layout& result(int step) const { return steps_[step].outputs[0].layout; }

  bool is_handed_on(int step, const Operand& input) const {
    return step > 0 && input.buffer == steps_[step - 1].outputs[0].buffer;
  }

  void run_whole(Views inputs, const View& out) const {
    Buffer held;
    for (int i = 0; i < std::ssize(steps_); ++i) {
      StepViews operands;
      for (const Operand& input : steps_[i].inputs) {
        operands.push_back(is_handed_on(i, input) ? View(input.layout, held.data())
                                                  : inputs.front());
        if (!is_handed_on(i, input)) inputs = inputs.subspan(1);
      }
      const bool is_last = i + 1 == std::ssize(steps_);
      Buffer made = is_last ? Buffer() : Buffer(result(i).bytes());
      const View target = is_last ? out : View(result(i), made.data());
      steps_[i].work_as<StepFunction>().run(operands, {&target, 1});
      held = std::move(made);
    }
  }

  // A step's operands for the band `made` of its result, which needs the band `read` of its first
  // input. It takes its own from the front of `inputs`.
  StepViews operands_of(int index, Views& inputs, const Band& made, const Band& read,
                        std::span<const Buffer> scratch) const {
    const Step& step = steps_[index];
    StepViews operands;
    for (const Operand& input : step.inputs) {
      const Band& band = operands.empty() ? read : made;
      if (is_handed_on(index, input)) {
        operands.push_back(Band{0, 0, band.count}.of({input.layout, scratch[index - 1].data()}));
        continue;
      }
      View whole = inputs.front();
      inputs = inputs.subspan(1);
      if (step.kind != Step::Kind::general)
        whole = whole.with(whole.broadcast_to(result(index).shape));
      const bool is_image = std::ranges::count(banding_in(step)->images, operands.size());
      operands.push_back(is_image ? band.of(whole) : whole);
    }
    return operands;
  }

  // Rows count through the batch. Those that two bands read are made once, and then kept.
  void run_rows(Views inputs, const View& out, int64_t first, int64_t last) const {
    const auto [extent, stride, before] = banding_in(steps_[window_])->rows;
    const int64_t out_height = out.shape[kRowAxis];
    const int64_t in_height =
        has_window(steps_[window_]) ? steps_[window_].inputs[0].layout.shape[kRowAxis] : out_height;
    const int64_t most_read = std::min((height_ - 1) * stride + extent, in_height);
    std::vector<Buffer> scratch;
    for (int i = 0; i + 1 < std::ssize(steps_); ++i)
      scratch.emplace_back(row_bytes(result(i)) * (i < window_ ? most_read : height_));

    Band held = {};  // What the window has last read.
    for (int64_t row = first; row < last;) {
      const int64_t image = row / out_height, top = row % out_height;
      const Band made = {image, top, std::min({height_, out_height - top, last - row})};
      const int64_t reach = top * stride - before, low = std::max<int64_t>(reach, 0);
      const Band read = {image, low,
                         std::min(reach + (made.count - 1) * stride + extent, in_height) - low};
      const int64_t kept = held.image == image ? std::max<int64_t>(held.end() - low, 0) : 0;
      const Band fresh = {image, low + kept, read.count - kept};
      if (window_ > 0 && kept > 0) {
        std::byte* const rows = scratch[window_ - 1].data();
        const int64_t bytes = row_bytes(result(window_ - 1));
        std::memmove(rows, rows + (low - held.top) * bytes, kept * bytes);
      }

      Views unused = inputs;
      for (int i = 0; i < std::ssize(steps_); ++i) {
        const Band& own = i < window_ ? fresh : made;
        const StepViews operands = operands_of(i, unused, own, i == window_ ? read : own, scratch);
        if (own.count == 0) continue;
        const Band place = {0, i + 1 == window_ ? kept : 0, own.count};
        const View target =
            i + 1 == std::ssize(steps_) ? made.of(out) : place.of({result(i), scratch[i].data()});
        banding_in(steps_[i])->run(operands, {&target, 1}, i == window_ ? low - reach : 0);
      }
      held = read;
      row += made.count;
    }
  }

  std::vector<Step> steps_;
  int window_;  // The step that has one, or else the first.
  int64_t largest_bytes_ = 0, height_;
};

bool is_channels_last(const Layout& image) {
  return image.permuted(channels_last(image.rank())).is_contiguous();
}

// Whether `step` can take the result of `previous` a band at a time. `touches` counts the operands
// that lie in each buffer.
bool can_follow(const Schedule& schedule, const std::vector<int>& touches, const Step& previous,
                const Step& step) {
  if (!banding_in(previous) || !banding_in(step)) return false;
  const Operand& handed_on = previous.outputs[0];
  const BufferInfo& buffer = schedule.buffers[handed_on.buffer];
  const bool is_elementwise = step.kind != Step::Kind::general;
  if (buffer.kind != BufferInfo::Kind::temporary || buffer.bytes != handed_on.layout.bytes() ||
      buffer.bytes <= kCachedBytes || !is_channels_last(handed_on.layout))
    return false;
  // An elementwise step writes a dense band, and a convolution takes the band as its input alone.
  if (is_elementwise && (step.outputs[0].layout.shape != handed_on.layout.shape ||
                         !is_channels_last(step.outputs[0].layout)))
    return false;
  const auto reads =
      is_elementwise ? std::ranges::count(step.inputs, handed_on) : step.inputs[0] == handed_on;
  return reads > 0 && touches[handed_on.buffer] == 1 + reads;
}

Step joined(std::vector<Step> steps) {
  if (steps.size() == 1) return std::move(steps[0]);
  Step whole = {{}, steps.back().outputs};
  for (const Step& step : steps) {
    whole.name += whole.name.empty() ? step.name : "+" + step.name;
    whole.flops += step.flops;
    if (!whole.origin) whole.origin = step.origin;
  }
  Pipeline pipeline(std::move(steps));
  whole.inputs = pipeline.inputs();
  whole.work = std::make_shared<StepFunction>(std::move(pipeline));
  return whole;
}

}  // namespace

void join_in_bands(Schedule& schedule) {
  std::vector<int> touches(schedule.buffers.size());
  for (const Step& step : schedule.steps)
    step.for_each_operand([&](const Operand& operand) { ++touches[operand.buffer]; });

  std::vector<Step> steps, run;
  for (Step& step : schedule.steps) {
    auto end = run.end();  // Of the steps that this one does not join.
    if (!run.empty() && can_follow(schedule, touches, run.back(), step)) {
      // Between two windows, the smallest image is the one to store.
      const auto window = has_window(step) ? std::ranges::find_if(run, has_window) : run.end();
      const auto bytes = [](const Step& maker) { return maker.outputs[0].layout.bytes(); };
      end = window == run.end() ? run.begin()
                                : std::ranges::min_element(window, run.end(), {}, bytes) + 1;
    }
    if (end != run.begin())
      steps.push_back(joined({std::move_iterator(run.begin()), std::move_iterator(end)}));
    run.erase(run.begin(), end);
    run.push_back(std::move(step));
  }
  if (!run.empty()) steps.push_back(joined(std::move(run)));
  schedule.steps = std::move(steps);
}

}  // namespace alnico::cpu

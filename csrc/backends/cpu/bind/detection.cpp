#include "ops/detection.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/roi.h"
#include "backends/cpu/kernels/suppression.h"
#include "ops/roi.h"

namespace alnico::cpu {
namespace {

bool has_centered_boxes(const Attrs& attrs) {
  return attrs["box_format"].as<ops::BoxFormat>() == ops::BoxFormat::center_and_size;
}

void run_suppression(const Launch& launch) {
  const Suppression options = {has_centered_boxes(launch.attrs),
                               launch.attrs["iou_threshold"].real(),
                               launch.attrs["score_threshold"].real()};
  mark_kept_boxes(launch.inputs[0], launch.inputs[1], launch.inputs[2], options, launch.outputs[0]);
}

Tensors run_selection(Views inputs, const Attrs& attrs) {
  const auto threshold = [&](int i) -> double {
    return inputs[i].dtype == DType::float32 ? *inputs[i].data<float>() : *inputs[i].data<double>();
  };
  Suppression options = {has_centered_boxes(attrs), threshold(3), {}};
  if (!(options.iou_threshold >= 0 && options.iou_threshold <= 1))
    fail(ErrorKind::value, "expected 'iou_threshold' from 0 to 1, got ", options.iou_threshold);
  if (inputs.size() > 4) options.score_threshold = threshold(4);
  return {list_kept_boxes(inputs[0], inputs[1], options, *inputs[2].data<int64_t>())};
}

// The number of each region's image.
const View& checked_images(const Launch& launch) {
  const View& images = launch.inputs[1];
  const int64_t count = launch.inputs[0].shape[0];
  for (int64_t i = 0; i < images.shape[0]; ++i) {
    const int64_t number = images.data<int64_t>()[i * images.strides[0]];
    if (number < 0 || number >= count)
      fail(ErrorKind::index, "index ", number, " is out of range for ", count, " images");
  }
  return images;
}

void run_roi_max_pool(const Launch& launch) {
  roi_max_pool(launch.inputs[0], checked_images(launch), launch.inputs[2], launch.inputs[3],
               launch.outputs[0]);
}

void run_roi_sample(const Launch& launch) {
  roi_sample(launch.inputs[0], checked_images(launch), launch.inputs[2], launch.inputs[3],
             launch.attrs["reduce"].as<ops::RoiReduce>() == ops::RoiReduce::max, launch.outputs[0]);
}

const Registration detection_operations = {
    {ops::non_max_suppression, {.run = run_suppression}},
    {ops::select_boxes, {.run_dynamic = run_selection}},
    {ops::roi_max_pool, {.accepts = is_float32, .run = run_roi_max_pool}},
    {ops::roi_sample, {.accepts = is_float32, .run = run_roi_sample}},
};

}  // namespace
}  // namespace alnico::cpu

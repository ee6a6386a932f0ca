// Running an executable into the caller's buffers, without a copy where their layouts allow.
#include "core/locks.h"
#include "core/thread_choice.h"
#include "core/threads.h"
#include "runtime/executable.h"
#include "runtime/transfer.h"

namespace alnico {

constexpr size_t kMaxDirectRuns = 16;

struct Executable::DirectRun {
  // A row-major tensor.
  struct Slot {
    DType dtype;
    Shape shape;
    int64_t bytes;

    bool has_type_of(const Tensor& x) const {
      if (x.dtype() != dtype || x.rank() != shape.size()) return false;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (x.shape()[axis] != shape[axis]) return false;
      }
      return true;
    }
  };

  std::vector<Slot> inputs;
  std::vector<std::optional<Slot>> outputs;  // Empty where data decide the shape.
  std::shared_ptr<const Program> program;    // Null if a run takes more than one.
  std::vector<int> operands;

  // Whether the program can read and write these tensors where they lie.
  bool suits(const TensorRefs& sources, const TensorRefs& targets, Device device) const {
    if (!program) return false;
    SmallVector<std::pair<uintptr_t, uintptr_t>, 8> spans;
    const auto add = [&](const Tensor& x, const Slot& slot) {
      const auto first = reinterpret_cast<uintptr_t>(x.data());
      spans.emplace_back(first, first + slot.bytes);
      return x.device() == device && x.layout().is_contiguous();
    };
    for (int i = 0; i < sources.size(); ++i) {
      if (!add(*sources[i], inputs[i])) return false;
    }
    for (int i = 0; i < targets.size(); ++i) {
      const Tensor& x = *targets[i];
      if (!outputs[i]->has_type_of(x) || x.storage()->access != Access::writable ||
          !add(x, *outputs[i]))
        return false;
      const auto [first, end] = spans.back();
      for (int k = 0; k + 1 < spans.size(); ++k) {
        if (spans[k].first < end && first < spans[k].second) return false;
      }
    }
    return true;
  }
};

std::shared_ptr<const Executable::DirectRun> Executable::direct_run(
    const TensorRefs& inputs) const {
  const auto fits = [](const Tensor* x, const DirectRun::Slot& slot) {
    return slot.has_type_of(*x);
  };
  {
    const std::lock_guard lock(mutex_of(this));
    for (const auto& known : direct_runs_) {
      if (std::ranges::equal(inputs, known->inputs, fits)) return known;
    }
  }
  Bindings sizes = bind_sizes(inputs_, copies(inputs));
  const auto made = std::make_shared<DirectRun>();
  if (variables_.empty()) std::tie(made->program, made->operands) = procedure_.sole_program(sizes);
  const auto slot = [](DType dtype, const Shape& shape) {
    return DirectRun::Slot{dtype, shape, checked_multiply(element_count(shape), size_of(dtype))};
  };
  for (const Tensor* input : inputs) made->inputs.push_back(slot(input->dtype(), input->shape()));
  for (const auto& [name, type] : outputs_) {
    const Dims shape = sizes.substitute(type.shape);
    made->outputs.push_back(all_known(shape) ? std::optional(slot(type.dtype, to_shape(shape)))
                                             : std::nullopt);
  }
  const std::lock_guard lock(mutex_of(this));
  if (direct_runs_.size() == kMaxDirectRuns) direct_runs_.erase(direct_runs_.begin());
  return direct_runs_.emplace_back(made);
}

void Executable::run_into(const TensorRefs& inputs, const TensorRefs& outputs) const {
  if (std::cmp_not_equal(outputs.size(), outputs_.size())) {
    fail(ErrorKind::value, "expected ", outputs_.size(), " outputs (", list_names(outputs_),
         "), got ", outputs.size());
  }
  const EfficiencyScope efficiency(options_.efficiency);
  const ThreadChoice threads(options_.threads);
  const auto plan = direct_run(inputs);
  if (plan->suits(inputs, outputs, options_.device)) {
    TensorRefs operands;
    for (int position : plan->operands) operands.push_back(inputs[position]);
    return plan->program->run_into(operands, outputs);
  }
  // Checked first, so that a refusal changes no variable.
  for (int i = 0; i < outputs.size(); ++i) {
    const Tensor& output = *outputs[i];
    // Interleaved views share a span of memory, and yet no element.
    const auto collides = [&](const Tensor* other) {
      return output == *other ? output.size() > 0
                              : output.layout().is_contiguous() &&
                                    other->layout().is_contiguous() && may_overlap(output, *other);
    };
    for_output(outputs_[i], [&] {
      check_target(output, outputs_[i].type.dtype,
                   plan->outputs[i] ? plan->outputs[i]->shape : output.shape());
      if (std::any_of(outputs.begin(), outputs.begin() + i, collides))
        fail(ErrorKind::value, "it overlaps an earlier output");
    });
  }
  const Tensors results = execute(copies(inputs), nullptr, outputs);
  for (int i = 0; i < outputs.size(); ++i)
    for_output(outputs_[i], [&] { overwrite(*outputs[i], results[i]); });
}

}  // namespace alnico

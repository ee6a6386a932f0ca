// Driving branches and loops from the host. Each body is a procedure of its own.
#include "ops/control.h"

#include "core/device_memory.h"
#include "core/interrupt.h"
#include "runtime/procedure.h"

namespace alnico {
namespace {

// Shape rules let unknown sizes pass, and no specialisation comes between a node and its regions.
void require_shapes(std::string_view what, const Tensors& tensors,
                    const std::vector<Shape>& shapes) {
  for (int i = 0; i < tensors.size(); ++i) {
    if (tensors[i].shape() != shapes[i])
      fail(ErrorKind::value, what, " ", i, ": expected shape ", shapes[i], ", got ",
           tensors[i].shape());
  }
}

// Slice `index` along axis 0.
Tensor slice_of(const Tensor& tensor, int64_t index) {
  Layout layout = tensor.layout().sliced(0, index, 1);
  layout.shape.erase(0);
  layout.strides.erase(0);
  return tensor.with(std::move(layout));
}

// Binds the symbols that stand alone in `declared`, unless they are bound, and checks the rest.
void bind_shape(std::string_view what, int index, const Dims& declared, const Shape& found,
                Bindings& sizes) {
  for (int axis = 0; axis < declared.size(); ++axis) {
    if (declared[axis].is_symbol() && !sizes.find(declared[axis]))
      sizes.bind(declared[axis], found[axis]);
  }
  if (const Dims expected = sizes.substitute(declared); expected != to_dims(found))
    fail(ErrorKind::value, what, " ", index, ": expected shape ", expected, ", got ", found);
}

// With no parts, the sizes that they would have told are 0.
Tensor stacked(const Tensors& parts, const Type& declared, Bindings& sizes, Device device) {
  Shape shape = {parts.size()};
  for (int axis = 1; axis < declared.rank(); ++axis) {
    const Dim size = parts.empty() ? Bindings(sizes).substitute(declared.shape[axis])
                                   : parts[0].shape()[axis - 1];
    shape.push_back(size.known() ? size.value() : 0);
  }
  const Tensor stack = empty_on(device, Layout::contiguous(declared.dtype, shape));
  for (int i = 0; i < parts.size(); ++i) {
    if (parts[i].shape() != parts[0].shape())
      fail(ErrorKind::value, "cannot stack values of shapes ", parts[0].shape(), " and ",
           parts[i].shape());
    copy(slice_of(stack, i), parts[i]);
  }
  return stack;
}

struct Region {
  GraphPtr graph;
  Procedure procedure;
};

// The calls of a region during one run of its node.
class Calls {
 public:
  Calls(const Region& region, Bindings& sizes) : procedure_(region.procedure), sizes_(sizes) {
    for (ValueId id : region.graph->inputs)
      shapes_.push_back(to_shape(sizes.substitute(region.graph->type(id).shape)));
  }

  Tensors operator()(const Tensors& arguments) {
    poll_interrupt();
    require_shapes("value", arguments, shapes_);
    if (!prepared_) prepared_ = procedure_.prepare(arguments);
    if (!procedure_.finds_sizes()) return procedure_.run(arguments, *prepared_, sizes_, nullptr);
    Bindings own = sizes_;
    return procedure_.run(arguments, *prepared_, own, nullptr);
  }

 private:
  const Procedure& procedure_;
  Bindings& sizes_;
  std::vector<Shape> shapes_;
  std::optional<Tensors> prepared_;
};

class ControlRunner final : public NodeRunner {
 public:
  ControlRunner(Stage stage, const CompileOptions& options)
      : NodeRunner(std::move(stage), options.device) {
    const Node& control = node();
    CompileOptions of_bodies = options;
    of_bodies.transactional = false;
    for (const GraphPtr& graph : control.regions) {
      const int count = static_cast<int>(graph->inputs.size());
      std::vector<bool> invariant(count);
      std::map<int, int> overwrites;
      if (control.is(ops::dynamic_loop)) {
        std::fill(invariant.begin() + carried_count(), invariant.end(), true);
      } else if (!is_branch()) {
        const int first = control.is(ops::for_loop);  // After the index.
        const int sequences = first ? control.attrs["sequences"].integer() : 0;
        std::fill(invariant.begin() + first + carried_count() + sequences, invariant.end(), true);
        const bool is_condition = !first && regions_.empty();
        for (int i = 0; i < carried_count() && !is_condition; ++i) overwrites[i] = first + i;
      }
      regions_.push_back({graph, Procedure::optimized(*graph, invariant, overwrites, of_bodies)});
    }
  }

 private:
  bool is_branch() const { return node().is(ops::cond) || node().is(ops::dynamic_cond); }
  int carried_count() const {
    return node().is(ops::while_loop) ? node().results.size() : node().attrs["carried"].integer();
  }

  Tensors evaluate(std::span<const Tensor> given, Bindings& sizes) const override try {
    const Graph& graph = *stage_.graph;
    Tensors operands;
    for (ValueId id : node().inputs) {
      const Tensor* constant = graph.constant(id);
      operands.push_back(constant
                             ? to_device(*constant, device_).contiguous()
                             : given[std::ranges::find(graph.inputs, id) - graph.inputs.begin()]);
    }
    if (node().op->dynamic) {
      const Tensors results =
          is_branch() ? run_cond(operands, sizes) : run_dynamic(operands, sizes);
      for (int i = 0; i < results.size(); ++i)
        bind_shape("result", i, stage_.results[i].shape, results[i].shape(), sizes);
      return results;
    }
    std::vector<Shape> shapes;
    for (const Type& type : stage_.results)
      shapes.push_back(to_shape(sizes.substitute(type.shape)));
    const Tensors results = node().is(ops::cond)         ? run_cond(operands, sizes)
                            : node().is(ops::while_loop) ? run_while(operands, sizes)
                                                         : run_for(operands, shapes, sizes);
    require_shapes("result", results, shapes);
    return results;
  } catch (Error& error) {
    error.add_context(node().op->name);
    throw;
  }

  Tensors run_cond(const Tensors& operands, Bindings& sizes) const {
    Calls chosen(regions_[operands[0].item() ? 0 : 1], sizes);
    return chosen(operands.slice(1, operands.size()));
  }

  Tensors run_dynamic(Tensors arguments, Bindings& sizes) const {
    const auto& [graph, body] = regions_[0];
    const int carried = carried_count();
    std::vector<Tensors> parts(stage_.results.size() - carried);
    std::optional<Tensors> prepared;
    while (arguments[0].item()) {
      poll_interrupt();
      Bindings own = sizes;
      for (int i = 0; i < arguments.size(); ++i)
        bind_shape("value", i, graph->type(graph->inputs[i]).shape, arguments[i].shape(), own);
      if (!prepared) prepared = body.prepare(arguments);
      const Tensors results = body.run(arguments, *prepared, own, nullptr);
      std::copy_n(results.begin(), carried, arguments.begin());
      for (int i = carried; i < results.size(); ++i) parts[i - carried].push_back(results[i]);
    }
    Tensors results = arguments.slice(0, carried);
    for (const Tensors& steps : parts)
      results.push_back(stacked(steps, stage_.results[results.size()], sizes, device_));
    return results;
  }

  Tensors run_while(Tensors arguments, Bindings& sizes) const {
    Calls condition(regions_[0], sizes), body(regions_[1], sizes);
    const int carried = carried_count();
    for (int i = 0; i < carried; ++i)
      arguments[i] = arguments[i].clone();  // The body writes there.
    while (condition(arguments)[0].item()) std::ranges::move(body(arguments), arguments.begin());
    return arguments.slice(0, carried);
  }

  Tensors run_for(const Tensors& operands, const std::vector<Shape>& shapes,
                  Bindings& sizes) const {
    const Attrs& attrs = node().attrs;
    const ops::LoopOperands parts(attrs);
    const int carried = carried_count();
    const int64_t count = attrs["count"].is_none() ? *to_host(operands[0]).data<int64_t>()
                                                   : sizes.substitute(attrs["count"].dim()).value();
    const Tensor position = Tensor::empty(DType::int64, {});
    Tensors arguments = {position}, stacks;
    for (int i = parts.carried; i < operands.size(); ++i) {
      arguments.push_back(i < parts.sequences ? operands[i].clone() : operands[i]);
      if (i >= parts.sequences && i < parts.captures && operands[i].shape()[0] != count)
        fail(ErrorKind::value, "expected sequences of length ", count, ", got shape ",
             operands[i].shape());
    }
    for (int i = carried; i < stage_.results.size(); ++i)
      stacks.push_back(empty_on(device_, Layout::contiguous(stage_.results[i].dtype, shapes[i])));

    Calls body(regions_[0], sizes);
    const bool reverse = attrs["reverse"].flag();
    for (int64_t step = 0; step < count; ++step) {
      const int64_t index = *position.data<int64_t>() = reverse ? count - 1 - step : step;
      arguments[0] = to_device(position, device_);
      for (int i = parts.sequences; i < parts.captures; ++i)
        arguments[1 + i - parts.carried] = slice_of(operands[i], index);
      Tensors results = body(arguments);
      std::move(results.begin(), results.begin() + carried, arguments.begin() + 1);
      for (int i = 0; i < stacks.size(); ++i)
        copy(slice_of(stacks[i], index), results[carried + i]);
    }
    Tensors results = arguments.slice(1, 1 + carried);
    results.append(stacks);
    return results;
  }

  std::vector<Region> regions_;
};

}  // namespace

std::unique_ptr<Runner> make_control_runner(Stage stage, const CompileOptions& options) {
  return std::make_unique<ControlRunner>(std::move(stage), options);
}

}  // namespace alnico

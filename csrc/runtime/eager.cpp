// Eager dispatch: the builder that runs each operation as it is emitted.
#include "ir/builtin.h"
#include "ops/shape.h"
#include "runtime/devices.h"
#include "runtime/procedure.h"

namespace alnico {
namespace {

Value make_view(const Call& call, const Shape& shape) {
  Tensor base = call[0].tensor();
  auto layout = call.op->view(base.layout(), call.attrs, shape);
  if (!layout) {
    base = ops::copy({base}).tensor();
    layout = call.op->view(base.layout(), call.attrs, shape);
  }
  return base.with(std::move(*layout));
}

// Bodies are graphs already, and run many times, so they are compiled.
Values run_as_graph(Call call) {
  const auto graph = std::make_shared<Graph>();
  const Scope inside(*graph);
  Tensors operands;
  for (Value& input : call.inputs) {
    operands.push_back(input.tensor().contiguous());
    input = graph->placeholder(input.type());
    graph->inputs.push_back(input.id());
  }
  for (const Value& result : emit(std::move(call))) graph->outputs.push_back(result.id());
  Bindings sizes;
  const Tensors results = Procedure(*graph, {}).run(std::move(operands), {}, sizes, nullptr);
  return {results.begin(), results.end()};
}

class EagerBuilder final : public Builder {
 public:
  EagerBuilder() { set_eager_builder(*this); }

  Values append(Call call, Types results) override {
    if (call.op == &ops::constant) return {call.attr("value").tensor()};
    if (call.op->view) return {make_view(call, to_shape(results[0].shape))};
    if (!call.regions.empty()) return run_as_graph(std::move(call));
    const Backend& backend =
        backend_for(call.inputs.empty() ? Device() : call[0].tensor().device());
    if (!backend.supports(call)) return expand(call, results);
    Values values;
    for (Tensor& tensor : backend.evaluate(call, results)) values.emplace_back(std::move(tensor));
    return values;
  }

  Value read(const std::shared_ptr<Variable>& variable) override { return variable->read(); }

  Value assign(const std::shared_ptr<Variable>& variable, const Value& value) override {
    variable->write(value.tensor());
    return value;
  }
};

EagerBuilder builder;

}  // namespace
}  // namespace alnico

// Eager dispatch: the builder that runs each operation as it is emitted.
#include "core/device_memory.h"
#include "ir/builtin.h"
#include "ops/host_call.h"
#include "ops/shape.h"
#include "passes/passes.h"
#include "runtime/devices.h"
#include "runtime/eager_fusion.h"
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
Values run_as_graph(Call call, Device device) {
  const auto graph = std::make_shared<Graph>();
  const Scope inside(*graph);
  Tensors operands;
  for (Value& input : call.inputs) {
    operands.push_back(to_device(input.tensor(), device).contiguous());
    input = graph->placeholder(input.type());
    graph->inputs.push_back(input.id());
  }
  for (const Value& result : emit(std::move(call))) graph->outputs.push_back(result.id());
  Bindings sizes;
  const Tensors results = Procedure(*graph, {device}).run(std::move(operands), {}, sizes, nullptr);
  return {results.begin(), results.end()};
}

// Operands on the host, such as numbers, join those on another device.
Device device_of(const Call& call) {
  Device device;
  for (const Value& input : call.inputs) {
    const Device own = input.tensor().device();
    if (own == Device() || own == device) continue;
    if (device != Device()) fail(ErrorKind::value, "the tensors are on ", device, " and on ", own);
    device = own;
  }
  return device;
}

Values run_on_host(Call call, Device device) {
  for (Value& input : call.inputs) input = to_host(input.tensor());
  Values results = emit(std::move(call));
  for (Value& result : results) result = to_device(result.tensor(), device);
  return results;
}

// The function gets tensors on the device.
Values run_host_function(const Call& call, Device device) {
  Tensors copies;
  for (const Value& input : call.inputs)
    copies.push_back(to_device(input.tensor(), device).clone());
  finish(device, copies);
  ops::find_host_function(call.attr("function").integer())(copies);
  return {copies.begin(), copies.end()};
}

class EagerBuilder final : public Builder {
 public:
  EagerBuilder() { set_eager_builder(*this); }

  Values append(Call call, Types results) override {
    if (call.op == &ops::constant) return {call.attr("value").tensor()};
    if (call.op->view) return {make_view(call, to_shape(results[0].shape))};
    const Device device = device_of(call);
    if (!call.regions.empty()) return run_as_graph(std::move(call), device);
    if (ops::stays_on(device, *call.op, call.attrs)) return run_host_function(call, device);
    const Backend& backend = backend_for(device);
    if (!backend.refusal(call, results).empty()) return run_on_host(std::move(call), device);
    if (!backend.supports(call)) {
      const bool falls_back = device != Device() && !can_expand(call);
      if (falls_back) return run_on_host(std::move(call), device);
      const auto expansion = [&](const Call& whole) { return expand(whole, results); };
      return call.op->elementwise || call.op->fuses ? run_fused(call, expansion) : expansion(call);
    }
    Values values;
    for (Tensor& tensor : backend.evaluate(call, results)) values.emplace_back(std::move(tensor));
    return values;
  }

  Values spell_out(const Call& call) override {
    const auto expansion = [](const Call& whole) { return whole.op->decompose(whole); };
    return call.op->fuses ? run_fused(call, expansion) : expansion(call);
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

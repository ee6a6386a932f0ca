// Eager dispatch: the builder that runs each operation as it is emitted.
#include "ir/builtin.h"
#include "ops/shape.h"
#include "runtime/devices.h"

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

class EagerBuilder final : public Builder {
 public:
  EagerBuilder() { set_eager_builder(*this); }

  Values append(Call call, Types results) override {
    if (call.op == &ops::constant) return {call.attr("value").tensor()};
    if (call.op->view) return {make_view(call, to_shape(results[0].shape))};
    const Backend& backend =
        backend_for(call.inputs.empty() ? Device() : call[0].tensor().device());
    if (!backend.supports(call)) return expand(call, results);
    Values values;
    for (Tensor& tensor : backend.evaluate(call, results)) values.emplace_back(std::move(tensor));
    return values;
  }
};

EagerBuilder builder;

}  // namespace
}  // namespace alnico

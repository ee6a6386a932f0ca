// From Python's objects to the operands and attributes of a call.
#pragma once

#include "bindings/bindings.h"

namespace alnico::python {

// Converts the arguments of one call, and remembers what they imply about running it.
class Arguments {
 public:
  // Saturates, so that a slice's bound or a diagonal may be any int.
  Dim size(py::handle object);
  // A sequence of sizes, or a single one.
  Dims sizes(py::handle object);
  Attr attribute(const AttrSpec& spec, py::handle object);

  // A tensor, an array, a number or a size. `try_operand` gives null for anything else.
  Value operand(py::handle object);
  Value try_operand(py::handle object);

  // The graph of the unknown sizes and traced tensors seen so far.
  const std::shared_ptr<Graph>& graph() const { return graph_; }

  // Runs `body` in that graph, if there is one, and else without the GIL, if it may take long.
  template <class Body>
  auto run(const Body& body) const {
    if (has_huge_integer_ && !has_inexact_type_) {
      fail(ErrorKind::overflow, "a Python int does not fit in 64 bits");
    }
    std::optional<Scope> scope;
    std::optional<WithoutGil> release;
    if (graph_) {
      scope.emplace(*graph_);
    } else if (!current_scope() && !has_home_ && (work_ == 0 || work_ > kQuickWork)) {
      release.emplace();
    }
    return body();
  }

 private:
  static constexpr size_t kMaxSizes = 1 << 16;
  static constexpr double kQuickWork = 1 << 16;

  Value integer(py::handle object);
  Value note(Value value);
  void note(const std::shared_ptr<Graph>& graph);

  std::shared_ptr<Graph> graph_;
  double work_ = 0;        // The product of the tensors' sizes, which bounds most operations.
  bool has_home_ = false;  // A variable may send the work to its graph.
  // An int beyond 64 bits travels as a float, which suits only a float tensor.
  bool has_huge_integer_ = false, has_inexact_type_ = false;
};

// Whether an object is a tensor or a NumPy array.
bool is_array(py::handle object);

// apply.cpp: a binary operator, which gives NotImplemented for operands of other types.
py::object apply_operator(const Op& op, py::handle a, py::handle b);

}  // namespace alnico::python

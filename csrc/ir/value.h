// What operations take and return.
#pragma once

#include "core/tensor.h"
#include "ir/dim.h"

namespace alnico {

class Graph;
class Variable;
using ValueId = int;

struct Type {
  DType dtype = DType::float32;
  Dims shape;

  int rank() const { return shape.size(); }
  bool operator==(const Type&) const = default;
};
using Types = SmallVector<Type, 1>;

// Prints as "float32[batch, 784]".
std::string to_string(const Type& type);

// A tensor, a result of a node in a graph, a variable, or a literal. A literal is a number that has
// no type yet, like a Python scalar: it takes that of the tensor it meets. A variable is read by
// whichever builder it is given to. Values are cheap to copy.
class Value {
 public:
  Value() = default;
  Value(Tensor tensor);
  Value(std::shared_ptr<Graph> graph, ValueId id);
  Value(std::shared_ptr<Variable> variable);

  Value(const Dim& size);
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      *this = literal(DType::bool_, &number);
    } else if constexpr (std::is_integral_v<T>) {
      const auto wide = static_cast<int64_t>(number);
      *this = literal(DType::int64, &wide);
    } else {
      const double wide = number;
      *this = literal(DType::float64, &wide);
    }
  }
  // From one element of bool, int64, uint64, float64 or complex128.
  static Value literal(DType dtype, const void* element);

  explicit operator bool() const { return data_ != nullptr; }
  const Type& type() const { return data_->type; }
  DType dtype() const { return type().dtype; }
  const Dims& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  // The size along an axis, which may count from the end.
  const Dim& size(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

  bool is_traced() const { return data_->graph != nullptr; }
  bool is_literal() const { return data_->is_literal; }
  // Set only for traced values.
  const std::shared_ptr<Graph>& graph() const { return data_->graph; }
  ValueId id() const { return data_->id; }
  // Set only for variables.
  const std::shared_ptr<Variable>& variable() const { return data_->variable; }
  // Null for traced values, variables and unknown sizes. A literal's is at full precision.
  const Tensor& tensor() const { return data_->tensor; }
  // The unknown size that a literal without a tensor stands for.
  const Dim& unknown_size() const { return data_->unknown_size; }

 private:
  struct Data {
    Type type;
    Tensor tensor = {};
    std::shared_ptr<Graph> graph = {};
    ValueId id = -1;
    bool is_literal = false;
    Dim unknown_size = {};
    std::shared_ptr<Variable> variable = {};
  };
  std::shared_ptr<const Data> data_;
};

using Values = SmallVector<Value, 4>;

// Converts a value to a type, if it has another. An integer literal must fit an integer type.
Value cast(const Value& value, DType dtype);
// The value in a type that has at least single precision.
inline Value at_least_float32(const Value& value) {
  return cast(value, promote(value.dtype(), DType::float32));
}

}  // namespace alnico

// What the C API's handles hold, and conversion of its arguments.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "capi/boundary.h"
#include "runtime/executable.h"
#include "runtime/format.h"

struct alnico_tensor {
  explicit alnico_tensor(alnico::Value value) : value_(std::move(value)) {}
  // MNN's tensor, with its axes in the order of NHWC or NCHW.
  alnico_tensor(const alnico::Formatted& data, alnico::Format axes);

  alnico::Type type() const;
  alnico::Value value() const;
  // Fails for a value of a graph. A variable gives a snapshot.
  alnico::Tensor read() const;
  void write(const alnico::Tensor& source);
  // The elements where they lie, unless reaching them takes `read` or `write`.
  const alnico::Tensor* direct() const {
    return value_ && value_.tensor() && !value_.is_literal() ? &value_.tensor() : nullptr;
  }

 private:
  // No strides describe NC4HW4, so it is converted at each use.
  struct Packed {
    alnico::Formatted data;
    alnico::Format axes;
  };

  alnico::Value value_;
  std::shared_ptr<const Packed> packed_;
};

struct alnico_graph {
  std::shared_ptr<alnico::Graph> graph;
};

struct alnico_options {
  alnico::CompileOptions compile = {.device = alnico::capi::current_device()};
  bool mmap = false;
};

struct alnico_executable {
  std::shared_ptr<const alnico::Executable> executable;
};

namespace alnico::capi {

using Handles = alnico_tensor* const*;

DType to_dtype(alnico_dtype dtype);
void check_sizes(const Shape& shape);
void check_aligned(const void* address, DType dtype);
alnico_spec to_spec(const Type& type);
std::vector<Shape> to_shapes(const alnico_spec* inputs, size_t count);

std::vector<alnico_tensor> copy_handles(Handles handles, size_t count, const char* name);
Values to_values(Handles handles, size_t count, const char* name);

// executable.cpp
// Takes a part of a graph as it is now, and returns what compiles it.
std::function<alnico_executable()> plan_compile(alnico_graph* graph, Handles inputs,
                                                size_t input_count, Handles outputs,
                                                const char* const* output_names,
                                                size_t output_count, const alnico_options* options);
void run_into(const Executable& executable, const Values& inputs, std::span<alnico_tensor> outputs);

// Makes a graph, if one is given, the scope. Inside a body, the scope stays that body.
class InGraph {
 public:
  explicit InGraph(alnico_graph* graph) {
    if (graph && !current_scope()) scope_.emplace(*graph->graph);
  }

 private:
  std::optional<Scope> scope_;
};

void require_room(size_t count, size_t room);

// The caller's array for new handles. It holds nulls unless `set` succeeds, except where it is also
// the array of inputs, as in `alnico_run(model, &state, 1, &state, 1)`. Those handles stay until
// then.
class Results {
 public:
  Results(alnico_tensor** handles, size_t count, Handles inputs = nullptr, size_t input_count = 0);
  void set(const Values& values) const;

 private:
  std::span<alnico_tensor*> handles_;
};

// Runs the body of a function that returns one new handle.
template <class T, class Body>
alnico_status give(T** result, const Body& body, const char* where = __builtin_FUNCTION()) {
  const auto make = [&] {
    need(result, "result") = nullptr;
    *result = new T(body());
  };
  return guard(make, where);
}

}  // namespace alnico::capi

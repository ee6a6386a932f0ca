// MNN's tensor: a description that the caller may edit, checked whenever the data are reached.
#pragma once

#include <vector>

#include "alnico/tensor_c.h"
#include "capi/boundary.h"
#include "runtime/format.h"

struct Tensor {
  struct OpenMap {
    MapType type;
    alnico::Format format;
    void* address;
    alnico::Formatted memory;
    bool is_copy;
  };

  halide_buffer_t buffer = {};
  halide_dimension_t axes[alnico::kMaxRank] = {};
  alnico::Format format;
  alnico::Device device;
  std::shared_ptr<alnico::Storage> owned;
  void* owned_as = nullptr;  // Its address, or its Metal buffer.
  std::vector<OpenMap> maps;

  // A description without storage. The shape has its channels first.
  Tensor(alnico::DType dtype, const alnico::Shape& shape, alnico::Format layout);
  Tensor(const Tensor&) = delete;

  int rank() const;
  alnico::DType dtype() const;
  // In the order that its format reports them, and with channels first.
  alnico::Shape extents() const;
  alnico::Shape shape() const;
  // These two count padding.
  int64_t elements() const;
  int64_t bytes() const;

  // Null past the rank.
  const halide_dimension_t* find_axis(int index) const;
  halide_dimension_t& axis(int index);
  int length(int index) const { return find_axis(index) ? axes[index].extent : 1; }
  int length(int if_nhwc, int otherwise) const {
    return length(format == alnico::Format::nhwc ? if_nhwc : otherwise);
  }

  void* memory() const;
  // How far an address lies into the owned storage, or -1 if it is elsewhere.
  int64_t owned_offset(const void* address) const;
  void allocate(alnico::Device where);
  // The data as they are described now.
  alnico::Formatted data() const;
};

namespace alnico::capi {

DType from_halide(halide_type_t type);
halide_type_t to_halide(DType dtype);
Format to_format(DimensionType type);
int checked_rank(int64_t rank);
// Takes extents in the order that a format reports them, and gives them with channels first.
Shape logical_shape(const Shape& extents, Format format);

// Runs the body of a function on its tensor.
template <class Result, class T, class Body>
Result with(T* tensor, Result failure, const Body& body, const char* where = __builtin_FUNCTION()) {
  return guard_or(failure, [&] { return body(need(tensor, "tensor")); }, where);
}

}  // namespace alnico::capi

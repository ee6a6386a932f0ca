#include "capi/handles.h"

#include "runtime/transfer.h"

using namespace alnico;

alnico_tensor::alnico_tensor(const Formatted& data, Format axes) {
  if (data.format == Format::nc4hw4) {
    packed_ = std::make_shared<Packed>(Packed{data, axes});
    return;
  }
  Shape order = axis_range(0, data.shape.size());
  if (data.format == Format::nhwc) order = channels_first(order);
  value_ = data.stored.with(data.stored.layout().permuted(stored_shape(order, axes)));
}

Type alnico_tensor::type() const {
  if (!packed_) return value_.type();
  return {packed_->data.stored.dtype(), to_dims(stored_shape(packed_->data.shape, packed_->axes))};
}

Value alnico_tensor::value() const {
  return packed_ ? map_to_host(packed_->data, packed_->axes) : value_;
}

Tensor alnico_tensor::read() const {
  const Value held = value();
  if (held.variable()) return held.variable()->read();
  if (!held.tensor())
    fail(ErrorKind::type, "a ", held.type(), " of a graph has no elements until it runs");
  return cast(held, held.dtype()).tensor();
}

void alnico_tensor::write(const Tensor& source) {
  if (!packed_ && value_.variable()) return value_.variable()->write(source);
  if (!packed_ && !direct())
    fail(ErrorKind::type, "cannot write to a number or to a value of a graph");
  if (!packed_) return overwrite(*direct(), source);
  const bool is_last = packed_->axes == Format::nhwc;
  convert(packed_->data,
          {is_last ? channels_first(source.shape()) : source.shape(), packed_->axes, source});
}

namespace alnico::capi {

DType to_dtype(alnico_dtype dtype) {
  static_assert(ALNICO_COMPLEX128 == static_cast<int>(DType::complex128));
  if (dtype < 0 || dtype >= kDTypeCount) fail(ErrorKind::type, "unknown dtype ", dtype);
  return static_cast<DType>(dtype);
}

void check_sizes(const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(ErrorKind::value, "shape ", shape, " has a negative size");
  }
}

void check_aligned(const void* address, DType dtype) {
  const int alignment = size_of(dtype) / (is_kind(dtype, kComplex) ? 2 : 1);
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0) {
    fail(ErrorKind::value, "memory for ", dtype, " must be aligned to ", alignment, " bytes");
  }
}

alnico_spec to_spec(const Type& type) {
  if (type.rank() > kMaxRank)
    fail(ErrorKind::value, "a tensor has at most ", kMaxRank, " axes, got ", type);
  alnico_spec spec = {static_cast<alnico_dtype>(type.dtype), 0, {}};
  for (const Dim& size : type.shape)
    spec.shape[spec.rank++] = size.known() ? size.value() : ALNICO_UNKNOWN;
  return spec;
}

std::vector<Shape> to_shapes(const alnico_spec* inputs, size_t count) {
  std::vector<Shape> shapes;
  for (const alnico_spec& spec : need_array(inputs, count, "inputs")) {
    const auto sizes = need_array(spec.shape, spec.rank, "shape", kMaxRank);
    shapes.emplace_back(sizes.begin(), sizes.end());
  }
  return shapes;
}

std::vector<alnico_tensor> copy_handles(Handles handles, size_t count, const char* name) {
  std::vector<alnico_tensor> copies;
  for (const alnico_tensor* handle : need_array(handles, count, name)) {
    if (!handle) fail(ErrorKind::value, "item ", copies.size(), " of '", name, "' is NULL");
    copies.push_back(*handle);
  }
  return copies;
}

Values to_values(Handles handles, size_t count, const char* name) {
  Values values;
  for (const alnico_tensor& handle : copy_handles(handles, count, name))
    values.push_back(handle.value());
  return values;
}

void require_room(size_t count, size_t room) {
  if (count != room) fail(ErrorKind::value, "there are ", count, " results, but room for ", room);
}

Results::Results(alnico_tensor** handles, size_t count, Handles inputs, size_t input_count)
    : handles_(need_array(handles, count, "results")) {
  const auto first_input = reinterpret_cast<uintptr_t>(inputs);
  for (alnico_tensor*& handle : handles_) {
    const size_t position = (reinterpret_cast<uintptr_t>(&handle) - first_input) / sizeof(handle);
    if (!inputs || position >= input_count) handle = nullptr;
  }
}

void Results::set(const Values& values) const {
  require_room(values.size(), handles_.size());
  std::vector<std::unique_ptr<alnico_tensor>> made;
  for (const Value& value : values) {
    to_spec(value.type());  // Refuses too high a rank.
    made.push_back(std::make_unique<alnico_tensor>(value));
  }
  for (size_t i = 0; i < made.size(); ++i) handles_[i] = made[i].release();
}

}  // namespace alnico::capi

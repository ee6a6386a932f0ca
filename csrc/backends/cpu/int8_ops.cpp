#include "backends/cpu/int8_ops.h"

#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/int8_layers.h"
#include "backends/cpu/kernels/int8_matmul.h"
#include "backends/cpu/packing.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/window.h"

namespace alnico::cpu {

using enum Attr::Kind;

namespace {

constexpr int kFirstScaleInput = 3;

std::vector<AttrSpec> requantizing(std::vector<AttrSpec> own) {
  own.insert(own.end(), {{"dtype", dtype, DType::int32},
                         {"low", real, 0.0},
                         {"high", real, 0.0},
                         {"zero", integer, 0}});
  return own;
}

float single(const Launch& launch, std::string_view name) {
  return static_cast<float>(launch.attrs[name].real());
}

Requantization bounds_of(const Launch& launch) {
  return {nullptr, nullptr, single(launch, "low"), single(launch, "high"),
          static_cast<int32_t>(launch.attrs["zero"].integer())};
}

// Calls `run(requantization)`.
void with_requantization(const Launch& launch, FunctionRef<void(const Requantization&)> run) {
  if (launch.inputs.size() == kFirstScaleInput) return run({});
  const Readable scales = Readable::contiguous(launch.inputs[kFirstScaleInput]);
  const Readable biases = Readable::contiguous(launch.inputs[kFirstScaleInput + 1]);
  Requantization requantization = bounds_of(launch);
  requantization.scales = scales.data<float>();
  requantization.biases = biases.data<float>();
  run(requantization);
}

void run_int8_matmul(const Launch& l) {
  with_requantization(l, [&](const Requantization& to) {
    int8_matmul(l.inputs[0], *l.inputs[1].data<int32_t>(), l.inputs[2].data<int32_t>(),
                l.outputs[0], to);
  });
}

void run_int8_conv(const Launch& l) {
  const Shape filter = l.attrs["shape"].integers();
  const Window window = window_of(l.attrs, filter.slice(2, filter.size()));
  const View &x = l.inputs[0], &out = l.outputs[0];
  const Readable weights = Readable::contiguous(l.inputs[2]);
  const int32_t zero = *l.inputs[1].data<int32_t>();
  with_requantization(l, [&](const Requantization& to) {
    if (weights.dtype == DType::float32)
      return int8_depthwise_conv(x, zero, weights.data<float>(), window, out, to);
    int8_conv(x, zero, weights.data<int32_t>(), l.attrs["groups"].integer(), window, out, to);
  });
}

void run_int8_add(const Launch& l) {
  const auto format = [&](int input, std::string_view zero) {
    return ByteFormat{l.inputs[input].dtype == DType::int8,
                      static_cast<int32_t>(l.attrs[zero].integer())};
  };
  const Int8Sum sum = {nullptr,
                       nullptr,
                       format(0, "a_zero"),
                       format(1, "b_zero"),
                       single(l, "a_scale"),
                       single(l, "b_scale"),
                       bounds_of(l)};
  const auto whole = [&](const View& x) { return x.with(x.broadcast_to(l.outputs[0].shape)); };
  int8_add(whole(l.inputs[0]), whole(l.inputs[1]), sum, l.outputs[0]);
}

const char* int8_method(const Attrs&) { return amx() ? amx()->name : nullptr; }

}  // namespace

const Op pack_int8_op({
    .name = "pack_int8",
    .inputs = {2},
    .infer = [](Call& call) -> Types {
      const Shape stack = to_shape(call[0].shape());
      return {{DType::int32, {checked_multiply(stack[0], packed_int8_size(stack[1], stack[2]))}}};
    },
    .is_packing = true,
});

const Op unpack_int8_op({
    .name = "unpack_int8",
    .inputs = {1},
    .attributes = {{"shape", integers}, {"dtype", dtype}},
    .infer = [](Call& call) -> Types {
      return {{call.attr("dtype").dtype(), call.attr("shape").dims()}};
    },
    .is_packing = true,
});

const Op int8_matmul_op({
    .name = "packed_integer_matmul",
    .inputs = {kFirstScaleInput, kFirstScaleInput + 2},
    .attributes = requantizing({{"shape", integers}}),
    .infer = [](Call& call) -> Types {
      return {{call.attr("dtype").dtype(),
               ops::matmul_shape(call[0].shape(), call.attr("shape").dims())}};
    },
    .label = "integer_matmul",
});

const Op int8_conv_op({
    .name = "packed_integer_conv",
    .inputs = {kFirstScaleInput, kFirstScaleInput + 2},
    .attributes = requantizing(ops::conv_attributes({{"shape", integers}})),
    .infer = [](Call& call) -> Types {
      return {{call.attr("dtype").dtype(), ops::conv_shape(call, Dims(call.attr("shape").dims()))}};
    },
    .label = "integer_conv",
});

const Op int8_add_op({
    .name = "integer_add",
    .inputs = {2},
    .attributes = requantizing(
        {{"a_scale", real}, {"b_scale", real}, {"a_zero", integer}, {"b_zero", integer}}),
    .infer = [](Call& call) { return ops::broadcast_result(call, call.attr("dtype").dtype()); },
});

const Registration int8_operations = {
    {pack_int8_op,
     {.run =
          [](const Launch& l) {
            pack_int8(l.outputs[0].data<int32_t>(), l.inputs[0], l.inputs[1]);
          }}},
    {unpack_int8_op,
     {.run = [](const Launch& l) { unpack_int8(l.inputs[0].data<int32_t>(), l.outputs[0]); }}},
    {int8_matmul_op,
     {.run = run_int8_matmul,
      .method = int8_method,
      .flops = [](Views inputs, const Attrs&) { return 2.0 * inputs[0].shape.back(); }}},
    {int8_conv_op,
     {.run = run_int8_conv,
      .order = [](Views, const Attrs&,
                  const Shape& result) { return channels_last(result.size()); },
      .method = int8_method,
      .flops =
          [](Views, const Attrs& attrs) {
            const Shape filter = attrs["shape"].integers();
            return 2.0 * element_count(filter.slice(1, filter.size()));
          },
      .writes_slices = true}},
    {int8_add_op,
     {.run = run_int8_add,
      .order = [](Views inputs, const Attrs&,
                  const Shape& result) { return leading_order(inputs, result); }}},
};

}  // namespace alnico::cpu

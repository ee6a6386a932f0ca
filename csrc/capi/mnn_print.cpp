// MNN's functions that print a tensor.
#include <cstdio>

#include "capi/mnn_tensor.h"
#include "core/element.h"

using alnico::Format;
using namespace alnico::capi;

namespace {

// One line for each run along the last axis that the tensor reports.
void print_values(const Tensor& tensor) {
  const Format order = tensor.format == Format::nhwc ? Format::nhwc : Format::nchw;
  const alnico::Tensor values = map_to_host(tensor.data(), order).clone();  // Aligned.
  const int64_t row = values.rank() == 0 ? 1 : values.shape().back();
  for (int64_t i = 0; i < values.size(); ++i) {
    visit_dtype(values.dtype(), [&]<class T>() {
      if constexpr (std::is_same_v<T, bool>) {
        std::printf("%d", values.data<uint8_t>()[i] != 0);
      } else if constexpr (std::is_integral_v<T>) {
        std::fputs(std::to_string(values.data<T>()[i]).c_str(), stdout);
      } else {
        std::printf("%.*g", sizeof(T) == 8 ? 17 : 9, alnico::convert<double>(values.data<T>()[i]));
      }
    });
    std::putchar((i + 1) % row == 0 ? '\n' : ' ');
  }
}

void print_shape(const Tensor* tensor) {
  std::puts(to_string(need(tensor, "tensor").extents()).c_str());
}

}  // namespace

void Tensor_print(const Tensor* tensor) {
  guard([&] {
    print_shape(tensor);
    if (tensor->memory()) print_values(*tensor);
  });
}

void Tensor_printShape(const Tensor* tensor) {
  guard([&] { print_shape(tensor); });
}

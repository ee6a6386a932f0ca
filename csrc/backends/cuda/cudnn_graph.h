// cuDNN's graph API, which has kernels that its plain calls never choose.
#pragma once

#include "backends/cuda/launch.h"

namespace alnico::cuda {

class Descriptor;

// Operations are added in order, and compute in float32.
class CudnnGraph {
 public:
  struct Tensor {
    std::shared_ptr<Descriptor> descriptor;
    Shape shape;
  };
  struct Window {
    Shape pads, strides, dilations;
  };
  // Which of the three tensors of y = conv(x, filter) is computed from the other two.
  enum class Wanted { y, x, filter };

  // The step's operand of this number. Its layout's offset is already in its address.
  Tensor operand(int number, const Layout& layout);
  Tensor scalar(float value);
  // One that is never stored.
  Tensor intermediate(DType dtype, const Shape& shape);

  // `mode` is one of cuDNN's, and the result has the first input's shape.
  Tensor pointwise(int mode, const std::vector<Tensor>& inputs, DType dtype = DType::float32);
  Tensor positions(const Tensor& like, int axis);
  Tensor reduce_rows(int mode, const Tensor& x);
  void matmul(const Tensor& a, const Tensor& b, const Tensor& result);
  void convolution(Wanted wanted, const Window& window, const Tensor& x, const Tensor& filter,
                   const Tensor& y);

  // At most `count` of the kernels that cuDNN expects to be quickest, of those that give the same
  // result every time and keep full precision in their sums.
  std::vector<LaunchFunction> kernels(Stream& stream, size_t count, bool may_compile) const;

 private:
  Tensor tensor(int64_t id, const Layout& layout, std::optional<int> flag);
  Tensor pointwise(Descriptor& function, const std::vector<Tensor>& inputs, DType dtype);

  int64_t next_id_ = 1 << 8;  // Those below are the operands'.
  std::vector<std::shared_ptr<Descriptor>> operations_;
  std::vector<int> operand_numbers_;
  std::vector<std::pair<int64_t, float>> scalars_;
};

// cuDNN's name for a type.
int cudnn_type(DType dtype);

}  // namespace alnico::cuda

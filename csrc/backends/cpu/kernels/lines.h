#pragma once

#include "core/layout.h"
#include "core/strided_loop.h"

namespace alnico::cpu {

// The vectors along one axis of an input and of an output, whose shapes differ at most there.
class Lines {
 public:
  Lines(const View& input, const View& output, int axis)
      : length(input.shape[axis]),
        input_stride(input.strides[axis]),
        output_stride(output.strides[axis]),
        input_(input),
        output_(output),
        starts_(input.sliced(axis, 0, 1).shape, {&input.strides, &output.strides}) {}

  int64_t count() const { return starts_.size(); }
  template <class T>
  const T* input(int64_t line) const {
    return input_.data<T>() + starts_.at(line)[0];
  }
  template <class T>
  T* output(int64_t line) const {
    return output_.data<T>() + starts_.at(line)[1];
  }

  const int64_t length, input_stride, output_stride;

 private:
  const View &input_, &output_;
  StridedLoop<2> starts_;
};

}  // namespace alnico::cpu

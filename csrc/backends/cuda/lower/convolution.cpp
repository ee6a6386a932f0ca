// Convolution by cuDNN, channels-last, with a bias, a residual and ReLU.
#include "ops/convolution.h"

#include "backends/cuda/writer.h"

namespace alnico::cuda {
namespace {

// cuDNN wants at least two spatial axes, so a lone one gets another before it.
struct Problem {
  Layout x, filter, y;
  Shape pads, strides, dilations;
  int groups;
  bool uses_tensor_cores, has_bias, has_residual, relu;
};

std::vector<int> as_ints(const Shape& numbers) { return {numbers.begin(), numbers.end()}; }

class Convolution {
 public:
  Convolution(Context& context, const Problem& p) : problem_(p) {
    const int type = p.x.dtype == DType::float16    ? CUDNN_DATA_HALF
                     : p.x.dtype == DType::bfloat16 ? CUDNN_DATA_BFLOAT16
                                                    : CUDNN_DATA_FLOAT;
    const int rank = p.x.rank();
    const auto describe = [&](Owned& tensor, const Shape& shape) {
      dnn.cudnnCreateTensorDescriptor(tensor.out());
      dnn.cudnnSetTensorNdDescriptor(
          tensor, type, rank, as_ints(shape).data(),
          as_ints(Layout::dense(p.x.dtype, shape, channels_last(rank)).strides).data());
    };
    Shape per_channel(rank, 1);
    per_channel[1] = p.y.shape[1];
    describe(x_, p.x.shape);
    describe(y_, p.y.shape);
    describe(bias_, per_channel);
    dnn.cudnnCreateFilterDescriptor(filter_.out());
    dnn.cudnnSetFilterNdDescriptor(filter_, type, CUDNN_TENSOR_NHWC, rank,
                                   as_ints(p.filter.shape).data());
    dnn.cudnnCreateConvolutionDescriptor(window_.out());
    dnn.cudnnSetConvolutionNdDescriptor(window_, rank - 2, as_ints(p.pads).data(),
                                        as_ints(p.strides).data(), as_ints(p.dilations).data(),
                                        CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    dnn.cudnnSetConvolutionGroupCount(window_, p.groups);
    dnn.cudnnSetConvolutionMathType(window_,
                                    p.uses_tensor_cores ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);
    dnn.cudnnCreateActivationDescriptor(activation_.out());
    dnn.cudnnSetActivationDescriptor(activation_,
                                     p.relu ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
                                     CUDNN_PROPAGATE_NAN, 0);

    size_t bytes = 0;
    if (dnn.cudnnGetConvolutionForwardWorkspaceSize.unchecked(context.dnn(), x_, filter_, window_,
                                                              y_, method_, &bytes)) {
      method_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
      dnn.cudnnGetConvolutionForwardWorkspaceSize(context.dnn(), x_, filter_, window_, y_, method_,
                                                  &bytes);
    }
    if (std::cmp_greater(bytes, Context::kWorkspaceBytes)) own_workspace_ = context.allocate(bytes);
  }

  // x, filter, [bias], [residual], y
  void operator()(Context& context, Handle stream, std::span<void* const> operands) const {
    static constexpr float kFactors[] = {0, 1};
    void* const workspace = own_workspace_ ? own_workspace_->data : context.workspace();
    const size_t bytes = own_workspace_ ? own_workspace_->bytes : Context::kWorkspaceBytes;
    dnn.cudnnSetStream(context.dnn(), stream);
    if (!problem_.has_bias) {
      return dnn.cudnnConvolutionForward(context.dnn(), &kFactors[1], x_, operands[0], filter_,
                                         operands[1], window_, method_, workspace, bytes,
                                         &kFactors[0], y_, operands.back());
    }
    dnn.cudnnConvolutionBiasActivationForward(context.dnn(), &kFactors[1], x_, operands[0], filter_,
                                              operands[1], window_, method_, workspace, bytes,
                                              &kFactors[problem_.has_residual], y_, operands[3],
                                              bias_, operands[2], activation_, y_, operands.back());
  }

 private:
  const Cudnn& dnn = cudnn();
  Problem problem_;
  Owned x_{dnn.cudnnDestroyTensorDescriptor}, y_{dnn.cudnnDestroyTensorDescriptor},
      bias_{dnn.cudnnDestroyTensorDescriptor};
  Owned filter_{dnn.cudnnDestroyFilterDescriptor}, window_{dnn.cudnnDestroyConvolutionDescriptor},
      activation_{dnn.cudnnDestroyActivationDescriptor};
  int method_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  std::shared_ptr<Storage> own_workspace_;
};

// A channels-last copy of x with zeros around it.
Operand padded(Lowering& lowering, const Operand& x, const Shape& before, const Shape& after) {
  Shape shape = x.layout.shape;
  for (int axis = 0; axis < shape.size(); ++axis) shape[axis] += before[axis] + after[axis];
  const Operand whole =
      lowering.temporary(Layout::dense(x.layout.dtype, shape, channels_last(shape.size())));
  Operand inside = whole;
  for (int axis = 0; axis < shape.size(); ++axis)
    inside.layout = inside.layout.sliced(axis, before[axis], x.layout.shape[axis]);
  add_copy(lowering, whole, lowering.zeros(x.layout.dtype, shape));
  add_copy(lowering, inside, x);
  return whole;
}

std::vector<Operand> lower(Lowering& lowering, Site& site) {
  Operand x = site.inputs[0], filter = site.inputs[1];
  const DType dtype = x.layout.dtype;
  const int rank = x.layout.rank(), axes = rank - 2, groups = site.attrs["groups"].integer();
  const Shape order = channels_last(rank), pads = site.attrs["pads"].integers(), none(rank, 0);
  const Operand out = lowering.temporary(Layout::dense(dtype, site.results[0].shape, order));

  // cuDNN pads both sides alike, and its tensor cores take channels in groups.
  Shape even, before = none, after = none, more_channels = none;
  for (int i = 0; i < axes; ++i) {
    even.push_back(std::min(pads[i], pads[i + axes]));
    before[i + 2] = pads[i] - even[i];
    after[i + 2] = pads[i + axes] - even[i];
  }
  const int64_t channels = x.layout.shape[1];
  if (is_half(dtype) && groups == 1)
    after[1] = more_channels[1] = round_up(channels, channels <= 4 ? 4 : 8) - channels;
  x = before == none && after == none ? lowering.dense(x, order)
                                      : padded(lowering, x, before, after);
  filter = more_channels == none ? lowering.dense(filter, order)
                                 : padded(lowering, filter, none, more_channels);

  if (!site.bias || !is_half(dtype) || groups > 1 || axes > 2 || out.layout.shape[1] % 8 != 0) {
    site.bias = site.residual = std::nullopt;
    site.relu = false;
  }
  Problem problem{x.layout,
                  filter.layout,
                  out.layout,
                  even,
                  site.attrs["strides"].integers(),
                  site.attrs["dilations"].integers(),
                  groups,
                  is_half(dtype) || lowering.precision == Precision::fast,
                  site.bias.has_value(),
                  site.residual.has_value(),
                  site.relu};
  if (axes == 1) {
    for (Layout* layout : {&problem.x, &problem.filter, &problem.y}) layout->shape.insert(2, 1);
    problem.pads.insert(0, 0);
    problem.strides.insert(0, 1);
    problem.dilations.insert(0, 1);
  }
  Step step{{x, filter}, {out}};
  if (site.bias) step.inputs.push_back(lowering.row_major(*site.bias));
  if (site.residual) step.inputs.push_back(lowering.dense(*site.residual, order));
  step.flops = 2.0 * out.layout.size() * site.inputs[1].layout.size() / out.layout.shape[1];
  step.call = [problem, convolution = std::shared_ptr<Convolution>()](
                  Context& context, Handle stream, std::span<void* const> operands) mutable {
    if (!convolution) convolution = std::make_shared<Convolution>(context, problem);
    (*convolution)(context, stream, operands);
  };
  lowering.add(std::move(step));
  return {out};
}

// cuDNN counts in 32 bits, and takes no empty tensor.
bool accepts(const Call& call) {
  Call canonical = call;
  const auto fits = [](const Dims& shape) {
    return !shape.contains(0) && !surely_less(INT32_MAX / 4, product(shape));
  };
  return (is_half(call[0].dtype()) || call[0].dtype() == DType::float32) && fits(call[0].shape()) &&
         fits(call[1].shape()) && fits(ops::conv_shape(canonical, call[1].shape()));
}

const Registration registration = {
    {ops::conv,
     {.accepts = accepts,
      .lower = lower,
      .bias_axis = [](const Call&) { return std::optional(1); }}},
};

}  // namespace
}  // namespace alnico::cuda

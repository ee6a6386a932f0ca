// Convolution and its two adjoints by cuDNN, channels-last. The first takes a bias, a residual and
// ReLU.
#include "ops/convolution.h"

#include "backends/cuda/cudnn_graph.h"
#include "backends/cuda/lower/depthwise.h"

namespace alnico::cuda {
namespace {

using Wanted = CudnnGraph::Wanted;

struct ConvolutionProblem {
  Wanted wanted;
  Layout x, filter, y;
  Shape pads, strides, dilations;
  int groups;
  bool uses_tensor_cores, has_bias, has_residual, relu;
};

std::vector<int> as_ints(const Shape& numbers) { return {numbers.begin(), numbers.end()}; }

class Convolution {
 public:
  Convolution(Stream& owner, const ConvolutionProblem& p) : problem_(p) {
    const int type = cudnn_type(p.x.dtype);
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

    // The first method of each is the quicker, and gives the same sums every time.
    const auto choose = [&](const auto& measure, Handle first, Handle second, Handle result,
                            int method, int fallback) {
      if (measure.unchecked(owner.dnn(), first, second, window_, result, method_ = method, &bytes_))
        measure(owner.dnn(), first, second, window_, result, method_ = fallback, &bytes_);
    };
    if (p.wanted == Wanted::y) {
      choose(dnn.cudnnGetConvolutionForwardWorkspaceSize, x_, filter_, y_,
             CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
             CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM);
    } else if (p.wanted == Wanted::x) {
      choose(dnn.cudnnGetConvolutionBackwardDataWorkspaceSize, filter_, y_, x_,
             CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0);
    } else {
      choose(dnn.cudnnGetConvolutionBackwardFilterWorkspaceSize, x_, y_, filter_,
             CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0);
    }
    bytes_ = std::max<size_t>(bytes_, Stream::kWorkspaceBytes);
  }

  // The two that are given, in cuDNN's order, then [bias], [residual] and the one that is wanted.
  void operator()(Stream& owner, Handle stream, std::span<void* const> operands) const {
    static constexpr float kFactors[] = {0, 1};
    void* const workspace = owner.workspace(bytes_);
    dnn.cudnnSetStream(owner.dnn(), stream);
    const auto run = [&](const auto& function, Handle first, Handle second, Handle result) {
      function(owner.dnn(), &kFactors[1], first, operands[0], second, operands[1], window_, method_,
               workspace, bytes_, &kFactors[0], result, operands.back());
    };
    if (problem_.wanted == Wanted::x) return run(dnn.cudnnConvolutionBackwardData, filter_, y_, x_);
    if (problem_.wanted == Wanted::filter)
      return run(dnn.cudnnConvolutionBackwardFilter, x_, y_, filter_);
    if (!problem_.has_bias) return run(dnn.cudnnConvolutionForward, x_, filter_, y_);
    if (method_ == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) {
      const auto& fused = dnn.cudnnConvolutionBiasActivationForward;
      const int status =
          fused.unchecked(owner.dnn(), &kFactors[1], x_, operands[0], filter_, operands[1], window_,
                          method_, workspace, bytes_, &kFactors[problem_.has_residual], y_,
                          operands[3], bias_, operands[2], activation_, y_, operands.back());
      if (status == 0) return;
      const bool is_unsupported =
          status >= CUDNN_STATUS_NOT_SUPPORTED && status < CUDNN_STATUS_INTERNAL_ERROR;
      if (!is_unsupported) fail_call(fused.name, status);
    }
    // The fused call takes only that one method, and not every shape.
    void* const y = operands.back();
    run(dnn.cudnnConvolutionForward, x_, filter_, y_);
    dnn.cudnnAddTensor(owner.dnn(), &kFactors[1], bias_, operands[2], &kFactors[1], y_, y);
    if (problem_.has_residual)
      dnn.cudnnAddTensor(owner.dnn(), &kFactors[1], y_, operands[3], &kFactors[1], y_, y);
    if (problem_.relu)
      dnn.cudnnActivationForward(owner.dnn(), activation_, &kFactors[1], y_, y, &kFactors[0], y_,
                                 y);
  }

 private:
  const Cudnn& dnn = cudnn();
  ConvolutionProblem problem_;
  Owned x_{dnn.cudnnDestroyTensorDescriptor}, y_{dnn.cudnnDestroyTensorDescriptor},
      bias_{dnn.cudnnDestroyTensorDescriptor};
  Owned filter_{dnn.cudnnDestroyFilterDescriptor}, window_{dnn.cudnnDestroyConvolutionDescriptor},
      activation_{dnn.cudnnDestroyActivationDescriptor};
  int method_;
  size_t bytes_;
};

// Float32 has none, since most of them would round it to TF32.
std::optional<Rivals> rival_convolutions(const ConvolutionProblem& p) {
  constexpr int kRivals = 4;
  if (!is_half(p.x.dtype) || p.has_bias) return {};
  const auto make = [p](Stream& stream, std::span<void* const>) {
    // The step's operands are the two that are given, and then the one that is wanted.
    constexpr int kNumbers[][3] = {{0, 1, 2}, {2, 0, 1}, {0, 2, 1}};
    CudnnGraph graph;
    const auto operand = [&](int which, const Layout& x) {
      return graph.operand(kNumbers[static_cast<int>(p.wanted)][which],
                           Layout::dense(x.dtype, x.shape, channels_last(x.shape.size())));
    };
    graph.convolution(p.wanted, {p.pads, p.strides, p.dilations}, operand(0, p.x),
                      operand(1, p.filter), operand(2, p.y));
    return graph.kernels(stream, kRivals, false);
  };
  return Rivals{cat("convolution ", static_cast<int>(p.wanted), p.x.dtype, p.x.shape,
                    p.filter.shape, p.y.shape, p.pads, p.strides, p.dilations),
                make};
}

// A channels-last copy of x with zeros around it.
Operand padded(Lowering& lowering, const Operand& x, const Shape& before, const Shape& after) {
  Shape shape = x.layout.shape;
  for (int axis = 0; axis < shape.size(); ++axis) shape[axis] += before[axis] + after[axis];
  const Operand whole = lowering.new_image(x.layout.dtype, shape);
  Operand inside = whole;
  for (int axis = 0; axis < shape.size(); ++axis)
    inside.layout = inside.layout.sliced(axis, before[axis], x.layout.shape[axis]);
  lowering.add_copy(whole, lowering.zeros(x.layout.dtype, shape));
  lowering.add_copy(inside, x);
  return whole;
}

// cuDNN pads both sides of an axis alike. This is x with the rest of its padding, and with zeros up
// to a number of channels.
Operand evenly_padded(Lowering& lowering, const Operand& x, const Shape& pads, int64_t channels) {
  const Shape none(x.layout.rank(), 0);
  Shape before = none, after = none;
  after[1] = channels - x.layout.shape[1];
  for (int i = 0, axes = pads.size() / 2; i < axes; ++i) {
    before[i + 2] = std::max<int64_t>(pads[i] - pads[i + axes], 0);
    after[i + 2] = std::max<int64_t>(pads[i + axes] - pads[i], 0);
  }
  return before == none && after == none ? lowering.in_channels_last(x)
                                         : padded(lowering, x, before, after);
}

Operand result_of(Lowering& lowering, const Site& site) {
  return lowering.new_image(site.results[0].dtype, site.results[0].shape);
}

void add_convolution(Lowering& lowering, const Site& site, Wanted wanted, const Operand& x,
                     const Operand& filter, const Operand& y) {
  const int axes = x.layout.rank() - 2;
  Shape pads = site.attrs["pads"].integers();
  for (int i = 0; i < axes; ++i) pads[i] = std::min(pads[i], pads[i + axes]);
  ConvolutionProblem problem{wanted,
                             x.layout,
                             filter.layout,
                             y.layout,
                             pads.slice(0, axes),
                             site.attrs["strides"].integers(),
                             site.attrs["dilations"].integers(),
                             static_cast<int>(site.attrs["groups"].integer()),
                             is_half(x.layout.dtype) || lowering.precision == Precision::fast,
                             site.bias.has_value(),
                             site.residual.has_value(),
                             site.low.has_value()};
  if (axes == 1) {  // cuDNN wants at least two spatial axes.
    for (Layout* layout : {&problem.x, &problem.filter, &problem.y}) layout->shape.insert(2, 1);
    problem.pads.insert(0, 0);
    problem.strides.insert(0, 1);
    problem.dilations.insert(0, 1);
  }
  Step step = wanted == Wanted::y   ? Step{{x, filter}, {y}}
              : wanted == Wanted::x ? Step{{filter, y}, {x}}
                                    : Step{{x, y}, {filter}};
  if (site.bias) step.inputs.push_back(lowering.row_major(*site.bias));
  if (site.residual) step.inputs.push_back(lowering.in_channels_last(*site.residual));
  const Layout& unpadded = wanted == Wanted::filter ? filter.layout : site.inputs[1].layout;
  step.flops = 2.0 * y.layout.size() * unpadded.size() / y.layout.shape[1];
  step.work = std::make_shared<LibraryCall>(
      [problem, convolution = std::shared_ptr<Convolution>()](
          Stream& owner, Handle stream, std::span<void* const> operands) mutable {
        if (!convolution) convolution = std::make_shared<Convolution>(owner, problem);
        (*convolution)(owner, stream, operands);
      },
      rival_convolutions(problem));
  lowering.add(std::move(step));
}

Operands lower_forward(Lowering& lowering, Site& site) {
  if (const auto result = try_depthwise(lowering, site)) return {*result};
  const Operand y = result_of(lowering, site);
  // Tensor cores take channels in groups.
  const bool uses_groups = is_half(y.layout.dtype) && site.attrs["groups"].integer() == 1;
  const auto arranged = [&](const Operand& x, const Shape& pads) {
    const int64_t channels = x.layout.shape[1];
    return evenly_padded(lowering, x, pads,
                         uses_groups ? round_up(channels, channels <= 4 ? 4 : 8) : channels);
  };
  const Operand x = arranged(site.inputs[0], site.attrs["pads"].integers()),
                filter = arranged(site.inputs[1], {});
  if (!site.bias || !uses_groups || y.layout.rank() > 4 || y.layout.shape[1] % 8 != 0) {
    site.bias = site.residual = std::nullopt;
    site.low.reset();
  }
  add_convolution(lowering, site, Wanted::y, x, filter, y);
  return {y};
}

Operands lower_transposed(Lowering& lowering, Site& site) {
  if (const auto result = try_transposed_depthwise(lowering, site)) return {*result};
  const Operand x = result_of(lowering, site), y = lowering.in_channels_last(site.inputs[0]);
  add_convolution(lowering, site, Wanted::x, x, lowering.in_channels_last(site.inputs[1]), y);
  return {x};
}

Operands lower_weight_gradient(Lowering& lowering, Site& site) {
  const Operand filter = result_of(lowering, site), y = lowering.in_channels_last(site.inputs[1]);
  const Operand x = evenly_padded(lowering, site.inputs[0], site.attrs["pads"].integers(),
                                  site.inputs[0].layout.shape[1]);
  add_convolution(lowering, site, Wanted::filter, x, filter, y);
  return {filter};
}

// cuDNN counts in 32 bits, and takes no empty tensor.
bool accepts(const Call& call) {
  Call canonical = call;
  const auto fits = [](const Dims& shape) {
    return !shape.contains(0) && !surely_less(INT32_MAX / 4, product(shape));
  };
  return is_narrow_float(call) && fits(call[0].shape()) && fits(call[1].shape()) &&
         fits(call.op->infer(canonical)[0].shape);
}

// It must be the adjoint of a convolution that pads evenly.
bool accepts_transposed(const Call& call) {
  const Dims &pads = call.attr("pads").dims(), &extra = call.attr("output_padding").dims();
  for (int i = 0, axes = extra.size(); i < axes; ++i) {
    if (pads[i] != pads[i + axes] || !surely_less(extra[i], call.attr("strides").dims()[i]))
      return false;
  }
  return accepts(call);
}

const Registration convolution_operations = {
    {ops::conv,
     {.accepts = accepts,
      .lower = lower_forward,
      .bias_axis = [](const Call&) { return std::optional(1); }}},
    {ops::conv_transpose, {.accepts = accepts_transposed, .lower = lower_transposed}},
    {ops::conv_weight_gradient, {.accepts = accepts, .lower = lower_weight_gradient}},
};

}  // namespace
}  // namespace alnico::cuda

#include "backends/cuda/lower/cudnn_convolution.h"

namespace alnico::cuda {
namespace {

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

  void operator()(Stream& owner, Handle stream, std::span<void* const> operands) const {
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
    run(dnn.cudnnConvolutionForward, x_, filter_, y_);
    add_epilogue(owner, operands);
  }

  // In passes of their own, after a plain convolution on the same stream.
  void add_epilogue(Stream& owner, std::span<void* const> operands) const {
    void* const y = operands.back();
    dnn.cudnnAddTensor(owner.dnn(), &kFactors[1], bias_, operands[2], &kFactors[1], y_, y);
    if (problem_.has_residual)
      dnn.cudnnAddTensor(owner.dnn(), &kFactors[1], y_, operands[3], &kFactors[1], y_, y);
    if (problem_.relu)
      dnn.cudnnActivationForward(owner.dnn(), activation_, &kFactors[1], y_, y, &kFactors[0], y_,
                                 y);
  }

 private:
  static constexpr float kFactors[] = {0, 1};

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
  if (!is_half(p.x.dtype)) return {};
  const auto make = [p](Stream& stream, std::span<void* const> operands) {
    // The step's first operands are the two that are given, and its last is the one that is wanted.
    const int last = operands.size() - 1, numbers[][3] = {{0, 1, last}, {last, 0, 1}, {0, last, 1}};
    CudnnGraph graph;
    const auto operand = [&](int which, const Layout& x) {
      return graph.operand(numbers[static_cast<int>(p.wanted)][which],
                           Layout::dense(x.dtype, x.shape, channels_last(x.shape.size())));
    };
    graph.convolution(p.wanted, {p.pads, p.strides, p.dilations}, operand(0, p.x),
                      operand(1, p.filter), operand(2, p.y));
    std::vector<LaunchFunction> rivals = graph.kernels(stream, kRivals, false);
    if (!p.has_bias) return rivals;
    const auto fused = std::make_shared<Convolution>(stream, p);
    for (LaunchFunction& rival : rivals) {
      rival = [fused, plain = rival](Stream& owner, Handle on, std::span<void* const> given) {
        plain(owner, on, given);
        fused->add_epilogue(owner, given);
      };
    }
    return rivals;
  };
  return Rivals{
      cat("convolution ", Shape{static_cast<int>(p.wanted), p.has_bias, p.has_residual, p.relu},
          p.x.dtype, p.x.shape, p.filter.shape, p.y.shape, p.pads, p.strides, p.dilations),
      make};
}

}  // namespace

std::shared_ptr<LibraryCall> cudnn_convolution(const ConvolutionProblem& problem) {
  return std::make_shared<LibraryCall>(
      [problem, convolution = std::shared_ptr<Convolution>()](
          Stream& owner, Handle stream, std::span<void* const> operands) mutable {
        if (!convolution) convolution = std::make_shared<Convolution>(owner, problem);
        (*convolution)(owner, stream, operands);
      },
      rival_convolutions(problem));
}

}  // namespace alnico::cuda

#include "backends/cuda/cudnn_graph.h"

namespace alnico::cuda {

// One of cuDNN's objects. It keeps alive those that it refers to.
class Descriptor : public std::enable_shared_from_this<Descriptor> {
 public:
  explicit Descriptor(int kind) { cudnn().cudnnBackendCreateDescriptor(kind, handle_.out()); }

  Handle handle() const { return handle_; }

  Descriptor& set(int name, int type, const auto& value) { return set(name, type, 1, &value); }
  Descriptor& set(int name, int type, int64_t count, const void* values) {
    cudnn().cudnnBackendSetAttribute(handle_, name, type, count, values);
    return *this;
  }
  Descriptor& set(int name, const Shape& numbers) {
    return set(name, CUDNN_TYPE_INT64, numbers.size(), numbers.data());
  }
  Descriptor& set(int name, const std::vector<std::shared_ptr<Descriptor>>& others) {
    std::vector<Handle> handles;
    for (const auto& other : others) handles.push_back(parts_.emplace_back(other)->handle());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.size(), handles.data());
  }
  Descriptor& set(int name, const std::shared_ptr<Descriptor>& other) {
    return set(name, std::vector{other});
  }
  Descriptor& set(int name, const CudnnGraph::Tensor& tensor) {
    return set(name, tensor.descriptor);
  }

  std::shared_ptr<Descriptor> finished() {
    cudnn().cudnnBackendFinalize(handle_);
    return shared_from_this();
  }

  // Fills `values`, and gives how many it has filled.
  template <class T>
  int64_t get(int name, int type, std::span<T> values) const {
    int64_t count = 0;
    cudnn().cudnnBackendGetAttribute(handle_, name, type, values.size(), &count, values.data());
    return std::min<int64_t>(count, values.size());
  }

 private:
  std::vector<std::shared_ptr<Descriptor>> parts_;
  Owned handle_{cudnn().cudnnBackendDestroyDescriptor};
};

namespace {

constexpr int64_t kMostWorkspaceBytes = 128 << 20;
// cuDNN's best guesses, of which some will not do.
constexpr int kGuesses = 16;

std::shared_ptr<Descriptor> describe(int kind) { return std::make_shared<Descriptor>(kind); }

bool is_acceptable(const Descriptor& configuration, bool may_compile) {
  const auto engine = describe(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  Handle handle = engine->handle();
  configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                    std::span(&handle, 1));
  const auto has_note = [&](int name, int type, std::initializer_list<int> unwanted) {
    int notes[8];
    const int64_t count = engine->get(name, type, std::span<int>(notes));
    return std::find_first_of(notes, notes + count, unwanted.begin(), unwanted.end()) !=
           notes + count;
  };
  return !has_note(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                   {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                    CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, CUDNN_NUMERICAL_NOTE_FFT,
                    CUDNN_NUMERICAL_NOTE_WINOGRAD}) &&
         (may_compile || !has_note(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                   {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}));
}

// A plan, with what its tensors are.
struct CudnnKernel {
  std::shared_ptr<Descriptor> plan;
  int64_t workspace_bytes;
  std::vector<int> operand_numbers;
  std::vector<std::pair<int64_t, float>> scalars;

  void operator()(Stream& owner, Handle stream, std::span<void* const> operands) const {
    Shape ids;
    std::vector<const void*> addresses;
    for (int number : operand_numbers) ids.push_back(number), addresses.push_back(operands[number]);
    for (const auto& [id, value] : scalars) ids.push_back(id), addresses.push_back(&value);
    const auto arguments = describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                               ->set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
                               .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                                    ids.size(), addresses.data())
                               .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                                    owner.workspace(workspace_bytes))
                               .finished();
    cudnn().cudnnSetStream(owner.dnn(), stream);
    cudnn().cudnnBackendExecute(owner.dnn(), plan->handle(), arguments->handle());
  }
};

}  // namespace

int cudnn_type(DType dtype) {
  switch (dtype) {
    case DType::bool_: return CUDNN_DATA_BOOLEAN;
    case DType::int32: return CUDNN_DATA_INT32;
    case DType::float16: return CUDNN_DATA_HALF;
    case DType::bfloat16: return CUDNN_DATA_BFLOAT16;
    default: return CUDNN_DATA_FLOAT;
  }
}

CudnnGraph::Tensor CudnnGraph::tensor(int64_t id, const Layout& layout, std::optional<int> flag) {
  const auto described = describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  described->set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(layout.dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, layout.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{kBufferAlignment});
  if (flag) described->set(*flag, CUDNN_TYPE_BOOLEAN, true);
  return {described->finished(), layout.shape};
}

CudnnGraph::Tensor CudnnGraph::operand(int number, const Layout& layout) {
  operand_numbers_.push_back(number);
  return tensor(number, layout, {});
}

CudnnGraph::Tensor CudnnGraph::scalar(float value) {
  scalars_.emplace_back(next_id_, value);
  return tensor(next_id_++, Layout::contiguous(DType::float32, {1, 1, 1, 1}),
                CUDNN_ATTR_TENSOR_IS_BY_VALUE);
}

CudnnGraph::Tensor CudnnGraph::intermediate(DType dtype, const Shape& shape) {
  return tensor(next_id_++, Layout::contiguous(dtype, shape), CUDNN_ATTR_TENSOR_IS_VIRTUAL);
}

CudnnGraph::Tensor CudnnGraph::pointwise(Descriptor& function, const std::vector<Tensor>& inputs,
                                         DType dtype) {
  constexpr int kInputs[] = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  function.set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE,
               dtype == DType::bool_ ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT);
  const Tensor result = intermediate(dtype, inputs[0].shape);
  const auto operation = describe(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation->set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finished())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
  for (size_t i = 0; i < inputs.size(); ++i) operation->set(kInputs[i], inputs[i]);
  operations_.push_back(operation->finished());
  return result;
}

CudnnGraph::Tensor CudnnGraph::pointwise(int mode, const std::vector<Tensor>& inputs, DType dtype) {
  return pointwise(describe(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                       ->set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode),
                   inputs, dtype);
}

CudnnGraph::Tensor CudnnGraph::positions(const Tensor& like, int axis) {
  return pointwise(
      describe(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          ->set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_GEN_INDEX)
          .set(CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, int64_t{axis}),
      {like}, DType::int32);
}

CudnnGraph::Tensor CudnnGraph::reduce_rows(int mode, const Tensor& x) {
  Shape shape = x.shape;
  shape.back() = 1;
  const Tensor result = intermediate(DType::float32, shape);
  const auto function =
      describe(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
          ->set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, mode)
          .finished();
  operations_.push_back(describe(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                            ->set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, function)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x)
                            .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result)
                            .finished());
  return result;
}

void CudnnGraph::matmul(const Tensor& a, const Tensor& b, const Tensor& result) {
  const auto function =
      describe(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
          ->set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .finished();
  operations_.push_back(describe(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                            ->set(CUDNN_ATTR_OPERATION_MATMUL_DESC, function)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b)
                            .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result)
                            .finished());
}

void CudnnGraph::convolution(Wanted wanted, const Window& window, const Tensor& x,
                             const Tensor& filter, const Tensor& y) {
  struct Names {
    int kind, window, x, filter, y, alpha, beta;
  };
  constexpr Names kNames[] = {
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}};
  const Names& names = kNames[static_cast<int>(wanted)];
  const auto function =
      describe(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          ->set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{window.pads.size()})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.pads)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.pads)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.strides)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilations)
          .finished();
  operations_.push_back(describe(names.kind)
                            ->set(names.window, function)
                            .set(names.x, x)
                            .set(names.filter, filter)
                            .set(names.y, y)
                            .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0f)
                            .set(names.beta, CUDNN_TYPE_FLOAT, 0.0f)
                            .finished());
}

std::vector<LaunchFunction> CudnnGraph::kernels(Stream& stream, size_t count,
                                                bool may_compile) const {
  const auto graph = describe(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                         ->set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
                         .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, stream.dnn())
                         .finished();
  const auto heuristics =
      describe(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
          ->set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
          .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
          .finished();
  std::vector<std::shared_ptr<Descriptor>> guesses;
  std::vector<Handle> handles;
  for (int i = 0; i < kGuesses; ++i)
    handles.push_back(guesses.emplace_back(describe(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR))->handle());
  guesses.resize(heuristics->get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                 std::span(handles)));

  std::vector<LaunchFunction> found;
  for (const auto& guess : guesses) {
    if (found.size() == count || !is_acceptable(*guess, may_compile)) continue;
    const auto plan = describe(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan->set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, stream.dnn())
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, guess);
    if (cudnn().cudnnBackendFinalize.unchecked(plan->handle()) != 0) continue;  // A wrong guess.
    int64_t bytes = 0;
    plan->get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&bytes, 1));
    if (bytes <= kMostWorkspaceBytes)
      found.push_back(CudnnKernel{plan, bytes, operand_numbers_, scalars_});
  }
  return found;
}

}  // namespace alnico::cuda

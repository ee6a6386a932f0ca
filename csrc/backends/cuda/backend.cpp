#include "backends/cuda/backend.h"

#include "backends/cuda/compiler.h"
#include "backends/cuda/program.h"
#include "core/device_memory.h"
#include "ops/convolution.h"
#include "ops/shape.h"
#include "passes/rewriter.h"

namespace alnico::cuda {
namespace {

// What needs no GPU.
class Planner : public Backend {
 public:
  bool supports(const Call& call) const final { return has_rule(call); }

  // cuDNN reads filters with their channels innermost, so those that keep are stored that way.
  GraphPtr prepare(const Graph& graph) const final {
    return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
      if (!node.is(ops::conv) || !graph.producer(node.inputs[1]).is_constant) return {};
      Call call = rewriter.translate(node);
      const Shape order = channels_last(call[1].rank());
      const Value stored = ops::copy({ops::permute_dims({call[1]}, {{"axes", order}})});
      call.inputs[1] = ops::permute_dims({stored}, {{"axes", ops::inverse_order(order)}});
      return emit(std::move(call));
    });
  }
};

class DryBackend final : public Planner {
 public:
  explicit DryBackend(int architecture) : architecture_(architecture) {}

  Tensors evaluate(const Call&, const Types&) const override {
    fail(ErrorKind::runtime, "there is no GPU");
  }

  std::unique_ptr<Program> compile(GraphPtr graph, const CompileOptions& options) const override {
    std::vector<std::string> sources;
    for (const Step& step : schedule_graph(*graph, options).steps) {
      if (!step.call && std::ranges::count(sources, step.source) == 0)
        sources.push_back(step.source);
    }
    compile_kernels(sources, architecture_);
    return nullptr;
  }

 private:
  int architecture_;
};

class CudaBackend final : public Planner, public DeviceMemory {
 public:
  explicit CudaBackend(Context& context) : context_(context) {}

  Tensors evaluate(const Call& given, const Types& results) const override {
    Call call = given;
    Tensors inputs;
    for (Value& input : call.inputs) {
      if (input.tensor().layout().without_repeats().size() != 1)
        input = to_device(input.tensor(), context_.device());
      if (!is_host(input.tensor())) inputs.push_back(input.tensor());
    }
    return run_once(context_, schedule_call(call, results), inputs);
  }

  std::unique_ptr<Program> compile(GraphPtr graph, const CompileOptions& options) const override {
    return make_program(context_, schedule_graph(*graph, options), graph);
  }

  Tensor empty(Layout layout) const override { return {context_.allocate(layout.bytes()), layout}; }

  void copy(const Tensor& target, const Tensor& source) const override {
    if (is_dense(target.layout()) && source.layout().has_strides_of(target.layout())) {
      // The driver has read pageable memory by the time it returns, but not pinned memory.
      const bool is_borrowed = is_host(source) && is_pinned(source);
      context_.copy(target.data(), source.data(), target.layout().bytes());
      if (is_host(target) || is_borrowed) context_.synchronize();
    } else if (!is_host(target) && !is_host(source)) {
      run_once(context_, schedule_copy(target, source), {source, target});
    } else {
      // Strides are dealt with on whichever side has them.
      const Layout& own = (is_host(target) ? source : target).layout();
      const Tensor between =
          is_dense(own) ? Tensor::empty(Layout::dense(own.dtype, own.shape, own.memory_order()))
                        : empty(Layout::contiguous(own.dtype, own.shape));
      alnico::copy(between, source);
      alnico::copy(target, between);
    }
  }

  void synchronize() const override { context_.synchronize(); }
  void raise_errors() const override {
    if (context_.may_fault) context_.synchronize();
  }

 private:
  bool is_pinned(const Tensor& tensor) const {
    const Context::Active active(context_);
    int attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;  // It stays 0 for memory that the driver does not know.
    void* answer = &type;
    driver().cuPointerGetAttributes(1, &attribute, &answer,
                                    reinterpret_cast<Address>(tensor.data()));
    return type != 0;
  }

  Context& context_;
};

}  // namespace

const Backend& backend(int index) {
  Context& context = Context::of(index);
  static std::mutex mutex;
  static auto& backends = *new std::map<int, CudaBackend>;
  const std::lock_guard lock(mutex);
  return backends.try_emplace(index, context).first->second;
}

int device_count() try { return Context::count(); } catch (const Error&) {
  return 0;
}

void trim() { Context::trim_all(); }

std::unique_ptr<Backend> dry_backend(int architecture) {
  return std::make_unique<DryBackend>(architecture);
}

}  // namespace alnico::cuda

#include "backends/cuda/backend.h"

#include <map>

#include "backends/cuda/compiler.h"
#include "backends/cuda/discovery.h"
#include "backends/cuda/eager.h"
#include "backends/cuda/prepare.h"
#include "backends/cuda/program.h"
#include "backends/cuda/replay.h"
#include "core/device_memory.h"
#include "passes/arena.h"

namespace alnico::cuda {
namespace {

// What needs no GPU.
class Planner : public Backend {
 public:
  bool supports(const Call& call) const final { return is_implemented(call); }

  GraphPtr prepare(const Graph& graph, const CompileOptions&) const final {
    return prepare_graph(graph);
  }
};

// It can only describe itself.
class DryProgram final : public Program {
 public:
  explicit DryProgram(const Schedule& schedule)
      : steps_(schedule.report({Device::Kind::cuda})),
        arena_bytes_(plan_arena(schedule, kArenaAlignment).bytes) {}

  Tensors run(std::span<const Tensor>, std::span<double>) const override {
    fail(ErrorKind::runtime, "there is no GPU");
  }
  std::vector<StepReport> steps() const override { return steps_; }
  int64_t arena_bytes() const override { return arena_bytes_; }

 private:
  std::vector<StepReport> steps_;
  int64_t arena_bytes_;
};

class DryBackend final : public Planner {
 public:
  explicit DryBackend(int architecture) : architecture_(architecture) {}

  Tensors evaluate(const Call&, const Types&) const override {
    fail(ErrorKind::runtime, "there is no GPU");
  }

  std::unique_ptr<Program> compile(GraphPtr graph, const CompileOptions& options) const override {
    std::vector<std::string> sources;
    const Schedule schedule = Lowering(options.precision).lower_graph(*graph, options);
    for (const std::string* source : kernel_sources(schedule)) {
      if (std::ranges::count(sources, *source) == 0) sources.push_back(*source);
    }
    if (architecture_ > 0) compile_kernels(sources, architecture_);
    return std::make_unique<DryProgram>(schedule);
  }

 private:
  int architecture_;
};

class CudaBackend final : public Planner, public DeviceMemory {
 public:
  explicit CudaBackend(Context& context) : context_(context), eager_(context) {}

  Tensors evaluate(const Call& call, const Types& results) const override {
    return eager_.evaluate(call, results);
  }

  std::unique_ptr<Program> compile(GraphPtr graph, const CompileOptions& options) const override {
    return make_program(context_, std::move(graph), options);
  }

  Tensor empty(Layout layout) const override {
    return {context_.allocator().allocate(layout.bytes()), layout};
  }

  void copy(const Tensor& target, const Tensor& source) const override {
    if (is_dense(target.layout()) && source.layout().has_strides_of(target.layout())) {
      copy_bytes(target, source);
    } else if (!is_host(target) && !is_host(source)) {
      eager_.copy(target, source);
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
  void finish(std::span<const Tensor> tensors) const override { context_.finish(tensors); }
  void wait_if_pending(std::span<const Tensor> tensors) const override {
    context_.wait_if_pending(tensors);
  }
  void run_on_own_stream(FunctionRef<void()> work) const override {
    context_.run_on_own_stream(work);
  }

  void trim() const {
    eager_.clear();
    context_.trim();
  }

 private:
  void copy_bytes(const Tensor& target, const Tensor& source) const {
    const int64_t bytes = target.layout().bytes();
    if (is_host(target)) context_.wait_if_pending({&source, 1});
    const Context::Active active(context_);
    const Stream& stream = context_.streams().ready();
    if (is_host(target))
      return context_.staging().download(stream, target.data(), source.data(), bytes);
    if (is_host(source))
      return context_.staging().upload(stream, target.data(), source.data(), bytes);
    stream.copy(target.data(), source.data(), bytes);
    context_.propagate_errors({&source, 1}, {&target, 1});
  }

  Context& context_;
  mutable Eager eager_;
};

std::mutex backends_mutex;
auto& backends = *new std::map<int, CudaBackend>;

}  // namespace

const Backend& backend(int index) {
  Context& context = Context::of(index);
  const std::lock_guard lock(backends_mutex);
  return backends.try_emplace(index, context).first->second;
}

std::vector<Device> usable_devices() {
  std::vector<Device> devices;
  for (int index : usable_gpus()) devices.push_back({Device::Kind::cuda, index});
  return devices;
}

void trim() {
  if (fork_guard().is_forked()) return;
  std::unique_lock lock(backends_mutex);
  for (const auto& [index, in_use] : backends) {
    lock.unlock();  // Trimming waits for the GPU.
    in_use.trim();
    lock.lock();
  }
}

std::unique_ptr<Backend> dry_backend(int architecture) {
  return std::make_unique<DryBackend>(architecture);
}

}  // namespace alnico::cuda

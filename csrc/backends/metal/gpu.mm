// The entry points. Each opens an autorelease pool.
#include "backends/metal/converter.h"
#include "backends/metal/eager.h"
#include "backends/metal/package.h"
#include "backends/metal/program.h"
#include "backends/metal/storage.h"
#include "ops/shape.h"
#include "passes/rewriter.h"

namespace alnico::metal {
namespace {

class AppleGpu final : public Gpu {
 public:
  std::string_view refusal(const Call& call, const Types& results) const override {
    return metal::refusal(call, results);
  }

  bool supports(const Call& call) const override {
    return entered([&] { return metal::supports(call); });
  }

  Tensors evaluate(const Call& call, const Types& results) const override {
    return entered(
        [&] { return (call.op == &package_op ? run_package : metal::evaluate)(call, results); });
  }

  // MPSGraph fuses and chooses layouts itself.
  GraphPtr prepare(const Graph& graph, const CompileOptions&) const override {
    return graph.shared_from_this();
  }

  std::unique_ptr<Program> compile(GraphPtr graph, const CompileOptions& options) const override {
    return entered([&] { return make_program(std::move(graph), options); });
  }

  Tensor empty(Layout layout) const override {
    return entered([&] { return allocate(layout, Writer::host); });
  }

  void copy(const Tensor& target, const Tensor& source) const override {
    enter([&] { copy_elements(target, source); });
  }

  void synchronize() const override {
    enter([] {
      CommandQueue::instance().finish();
      CommandQueue::instance().raise();
    });
  }

  void* buffer_of(const Storage& given) const override {
    auto& storage = const_cast<BufferStorage&>(static_cast<const BufferStorage&>(given));
    storage.is_exposed = true;
    return storage.buffer.get();
  }

  std::shared_ptr<Storage> storage_of(void* buffer, std::shared_ptr<void> owner) const override {
    return entered([&] { return borrow(static_cast<id<MTLBuffer>>(buffer), std::move(owner)); });
  }

  Tensor map(const Tensor& tensor) const override {
    return entered([&] { return to_read(tensor); });
  }

  void wait_for(void* event, uint64_t value) const override {
    submit([&](MPSCommandBuffer* commands) {
      [commands encodeWaitForEvent:static_cast<id<MTLSharedEvent>>(event) value:value];
    });
  }

  void signal(void* event, uint64_t value) const override {
    submit([&](MPSCommandBuffer* commands) {
      [commands encodeSignalEvent:static_cast<id<MTLSharedEvent>>(event) value:value];
    });
  }

  void export_package(const Packaged& contents, const CompileOptions& options,
                      const std::string& path, const Deployment& deployment) const override {
    enter([&] { metal::export_package(contents, options, path, deployment); });
  }

  Packaged load_package(const std::string& path, const std::vector<Type>& inputs,
                        const CompileOptions& options) const override {
    return entered([&] { return metal::load_package(path, inputs, options); });
  }

  void trim(int64_t bytes) const override {
    enter([&] {
      if (bytes == 0) forget_graphs();
      trim_pool(bytes);
    });
  }

 private:
  static void submit(FunctionRef<void(MPSCommandBuffer*)> encode) {
    enter([&] { CommandQueue::instance().submit({}, encode); });
  }
};

[[maybe_unused]] const bool installed = [] {
  install([]() -> const Gpu* {
    is_kept_on_cpu(ops::copy);  // A misspelt setting fails here, and not in some later call.
    enter([] { CommandQueue::instance(); });
    return new AppleGpu;
  });
  return true;
}();

}  // namespace
}  // namespace alnico::metal

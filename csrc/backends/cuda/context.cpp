#include "backends/cuda/context.h"

#include <pthread.h>

#include <map>

#include "backends/cuda/compiler.h"

namespace alnico::cuda {
namespace {

constexpr int kLeastDriver = 13000, kLeastArchitecture = 80;

bool is_forked = false;
std::mutex contexts_mutex;
auto& contexts = *new std::map<int, Context*>;  // Tensors may outlive static objects.

Address address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

void require_parent() {
  if (is_forked)
    fail(ErrorKind::runtime,
         "a GPU that was used before fork cannot be used in the child; start it with spawn");
}

struct DeviceStorage : Storage {
  const Context* context;

  ~DeviceStorage() override {
    if (!data || is_forked) return;
    try {
      const Context::Active active(*context);
      driver().cuMemFreeAsync(address(data), kStream);
    } catch (const Error&) {  // The driver has shut down, and the memory is gone with it.
    }
  }
};

}  // namespace

Context::Active::Active(const Context& context) {
  require_parent();
  driver().cuCtxPushCurrent_v2(context.context_);
}

Context::Active::~Active() {
  Handle popped;
  driver().cuCtxPopCurrent_v2.unchecked(&popped);
}

int Context::count() {
  require_parent();
  static const int devices = [] {
    int version, found;
    driver().cuDriverGetVersion(&version);
    if (version < kLeastDriver)
      fail(ErrorKind::runtime, "the driver is for CUDA ", version / 1000, ", and 13 is needed");
    driver().cuInit(0);
    driver().cuDeviceGetCount(&found);
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
    return found;
  }();
  return devices;
}

Context& Context::of(int index) {
  if (index >= count()) fail(ErrorKind::runtime, "the driver has ", count(), " GPUs");
  const std::lock_guard lock(contexts_mutex);
  Context*& context = contexts[index];
  return *(context ? context : context = new Context(index));
}

void Context::trim_all() {
  if (is_forked) return;
  const std::lock_guard lock(contexts_mutex);
  for (const auto& [index, context] : contexts) {
    if (!context) continue;
    const std::lock_guard between_runs(context->launching);
    context->arena_.reset();
    context->trim();
  }
}

Context::Context(int index) : index_(index) {
  const Driver& cu = driver();
  int device, major, minor;
  cu.cuDeviceGet(&device, index);
  cu.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  cu.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  architecture_ = 10 * major + minor;
  if (architecture_ < kLeastArchitecture)
    fail(ErrorKind::runtime, "its compute capability is ", major, ".", minor,
         ", and 8.0 is needed");
  cu.cuDevicePrimaryCtxRetain(&context_, device);
  const Active active(*this);
  uint64_t keep_all = UINT64_MAX;
  cu.cuDeviceGetDefaultMemPool(&pool_, device);
  cu.cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all);
  void* pinned;
  cu.cuMemAllocHost_v2(&pinned, sizeof(Fault));
  fault_ = new (pinned) Fault{};
}

std::shared_ptr<Storage> Context::allocate(int64_t bytes) const {
  const auto storage = std::make_shared<DeviceStorage>();
  storage->context = this;
  storage->device = device();
  storage->bytes = bytes;
  if (bytes == 0) return storage;
  const Active active(*this);
  Address block;
  const int status = driver().cuMemAllocAsync.unchecked(&block, bytes, kStream);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    trim();  // The attempt may have taken all that there was.
    fail(ErrorKind::memory, "cannot allocate ", bytes, " bytes on ", device());
  }
  if (status) fail_call("cuMemAllocAsync", status);
  storage->data = reinterpret_cast<std::byte*>(block);
  return storage;
}

void Context::trim() const {
  const Active active(*this);
  driver().cuStreamSynchronize(kStream);
  driver().cuMemPoolTrimTo(pool_, 0);
}

void Context::copy(void* target, const void* source, int64_t bytes) const {
  const Active active(*this);
  if (bytes > 0) driver().cuMemcpyAsync(address(target), address(source), bytes, kStream);
}

void Context::synchronize() {
  const Active active(*this);
  may_fault = false;
  driver().cuStreamSynchronize(kStream);
  if (!std::atomic_ref(fault_->is_set).exchange(0)) return;
  fail(ErrorKind::index, "index ", fault_->index, " is out of range for an axis of size ",
       fault_->size);
}

std::vector<Handle> Context::kernels(std::span<const std::string* const> sources) {
  std::vector<std::string> missing;
  std::unique_lock lock(loading_);
  for (const std::string* source : sources) {
    if (!kernels_.contains(*source) && std::ranges::count(missing, *source) == 0)
      missing.push_back(*source);
  }
  if (!missing.empty()) {
    lock.unlock();  // Compiling holds no other caller up.
    const std::vector<std::string> images = compile_kernels(missing, architecture_);
    lock.lock();
    const Active active(*this);
    for (size_t i = 0; i < missing.size(); ++i) {
      Handle module, kernel;
      if (kernels_.contains(missing[i])) continue;
      driver().cuModuleLoadData(&module, images[i].data());
      driver().cuModuleGetFunction(&kernel, module, "run");
      kernels_.emplace(missing[i], kernel);
    }
  }
  std::vector<Handle> found;
  for (const std::string* source : sources) found.push_back(kernels_.at(*source));
  return found;
}

std::byte* Context::arena(int64_t bytes) {
  if (!arena_ || arena_->bytes < bytes) {
    arena_.reset();
    arena_ = allocate(bytes + bytes / 4);
  }
  return arena_->data;
}

void* Context::workspace() {
  return (workspace_ ? workspace_ : workspace_ = allocate(kWorkspaceBytes))->data;
}

Handle Context::blas() {
  if (!blas_) cublas().cublasLtCreate(&blas_);
  return blas_;
}

Handle Context::dnn() {
  if (dnn_) return dnn_;
  // cuDNN opens these by name.
  cublas();
  nvrtc();
  cudnn().cudnnCreate(&dnn_);
  return dnn_;
}

Handle Context::capture_stream() {
  if (!capture_stream_) driver().cuStreamCreate(&capture_stream_, CU_STREAM_NON_BLOCKING);
  return capture_stream_;
}

}  // namespace alnico::cuda

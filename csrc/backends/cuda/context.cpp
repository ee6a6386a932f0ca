#include "backends/cuda/context.h"

#include <pthread.h>

#include <map>

#include "backends/cuda/compiler.h"

namespace alnico::cuda {
namespace {

constexpr int kLeastDriver = 13000, kLeastArchitecture = 80;

bool was_forked = false;

// What a thread has while it runs apart.
struct Apart {
  Stream& stream;
  // It is new after each wait. Until then no other thread has seen what this one allocated.
  uint64_t period;
};
thread_local Apart* apart = nullptr;
std::atomic<uint64_t> periods = 0;

// Of this thread's calls on each GPU.
thread_local std::map<const Context*, Verdicts> own_verdicts;

void require_parent() {
  if (was_forked)
    fail(ErrorKind::runtime,
         "a GPU that was used before fork cannot be used in the child; start it with spawn");
}

}  // namespace

bool is_forked() { return was_forked; }

struct Context::Block final : Storage {
  Context* context;
  uint64_t period = 0;
  Verdicts verdicts;

  ~Block() override {
    if (!data || was_forked) return;
    try {
      context->free(*this);
    } catch (const Error&) {  // The driver has shut down, and the memory is gone with it.
    }
  }
};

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
    pthread_atfork(nullptr, nullptr, [] { was_forked = true; });
    return found;
  }();
  return devices;
}

Context& Context::of(int index) {
  if (index >= count()) fail(ErrorKind::runtime, "the driver has ", count(), " GPUs");
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, Context*>;  // Tensors may outlive static objects.
  const std::lock_guard lock(mutex);
  Context*& context = contexts[index];
  return *(context ? context : context = new Context(index));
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
  default_stream_.emplace(*this, true);
  freeing_stream_.emplace(*this, false);
}

std::shared_ptr<Storage> Context::allocate(int64_t bytes) {
  const auto block = std::make_shared<Block>();
  block->context = this;
  block->device = device();
  block->bytes = bytes;
  if (bytes == 0) return block;
  const Active active(*this);
  if (&stream() != &*default_stream_) block->period = apart->period;
  Address first;
  const int status = driver().cuMemAllocAsync.unchecked(&first, bytes, stream().handle());
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    trim_pool();  // The attempt may have taken all that there was.
    fail(ErrorKind::memory, "cannot allocate ", bytes, " bytes on ", device());
  }
  if (status) fail_call("cuMemAllocAsync", status);
  block->data = reinterpret_cast<std::byte*>(first);
  return block;
}

// A block that several streams may still be reading is freed after all of them, on a stream that
// holds up none.
void Context::free(const Block& block) {
  const Active active(*this);
  const auto free_on = [&](const Stream& last) {
    driver().cuMemFreeAsync(address(block.data), last.handle());
  };
  if (apart && block.period == apart->period) return free_on(apart->stream);
  const std::lock_guard lock(streams_mutex_);
  if (busy_streams_.empty()) return free_on(*default_stream_);
  freeing_stream_->follow(*default_stream_);
  for (const Stream& busy : busy_streams_) freeing_stream_->follow(busy);
  free_on(*freeing_stream_);
}

void Context::trim() {
  const Active active(*this);
  const std::lock_guard between_runs(launching);
  std::vector<Stream*> all = {&*default_stream_};
  {
    const std::lock_guard lock(streams_mutex_);
    for (auto* streams : {&busy_streams_, &idle_streams_}) {
      for (Stream& other : *streams) all.push_back(&other);
    }
  }
  for (Stream* each : all) each->release_memory();
  trim_pool();
}

void Context::trim_pool() {
  for (const Stream* each : {&stream(), &*default_stream_, &*freeing_stream_}) each->wait();
  driver().cuMemPoolTrimTo(pool_, 0);
}

Stream& Context::stream() {
  return apart && &apart->stream.context() == this ? apart->stream : *default_stream_;
}

Stream& Context::ready_stream() {
  stream().follow(*default_stream_);
  return stream();
}

void Context::synchronize() {
  finish({});
  std::exchange(own_verdicts[this], {}).raise();
}

void Context::finish(std::span<const Tensor> tensors) {
  const Verdicts verdicts = verdicts_of(tensors);
  const Active active(*this);
  (tensors.empty() ? stream() : ready_stream()).wait();
  if (&stream() != &*default_stream_) apart->period = ++periods;
  verdicts.raise();
}

void Context::settle(std::span<const Tensor> tensors) {
  if (&stream() != &*default_stream_ || !verdicts_of(tensors).empty()) finish(tensors);
}

void Context::run_on_own_stream(FunctionRef<void()> work) {
  std::unique_lock lock(streams_mutex_);
  if (const Active active(*this); idle_streams_.empty()) idle_streams_.emplace_back(*this, false);
  const auto position = idle_streams_.begin();
  busy_streams_.splice(busy_streams_.end(), idle_streams_, position);
  lock.unlock();

  Apart own{*position, ++periods};
  Apart* const outer = std::exchange(apart, &own);
  std::exception_ptr error;
  const auto attempt = [&](FunctionRef<void()> part) {
    try {
      part();
    } catch (...) {
      if (!error) error = std::current_exception();
    }
  };
  attempt(work);
  attempt([&] { synchronize(); });
  apart = outer;
  lock.lock();
  idle_streams_.splice(idle_streams_.begin(), busy_streams_, position);
  if (error) std::rethrow_exception(error);
}

Verdicts Context::verdicts_of(std::span<const Tensor> tensors) {
  Verdicts verdicts;
  const std::lock_guard lock(verdicts_mutex_);
  for (const Tensor& tensor : tensors) {
    if (const auto* block = dynamic_cast<Block*>(tensor.storage().get()))
      verdicts.add(block->verdicts);
  }
  return verdicts;
}

void Context::hand_on(std::span<const Tensor> sources, std::span<const Tensor> results,
                      const std::shared_ptr<Verdict>& own) {
  Verdicts verdicts = verdicts_of(sources);
  if (own) {
    verdicts.add(own);
    own_verdicts[this].add(own);
  }
  if (verdicts.empty()) return;
  for (const Tensor& result : results) {
    if (auto* block = dynamic_cast<Block*>(result.storage().get())) {
      const std::lock_guard lock(verdicts_mutex_);
      block->verdicts.add(verdicts);
    } else {  // Another library's memory can carry none.
      finish(sources);
      verdicts.raise();
    }
  }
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

Handle Context::blas() {
  if (!blas_) cublas().cublasLtCreate(&blas_);
  return blas_;
}

Handle Context::capture_stream() {
  if (!capture_stream_) driver().cuStreamCreate(&capture_stream_, CU_STREAM_NON_BLOCKING);
  return capture_stream_;
}

}  // namespace alnico::cuda

#include "backends/metal/queue.h"

#include "core/interrupt.h"

namespace alnico::metal {
namespace {

constexpr size_t kSmallPiecesInBatch = 32, kMaxBatches = 8;

const PendingError& own_error() {
  thread_local const PendingError pending = std::make_shared<PendingError::element_type>();
  return pending;
}

// A wait returns normally after a failure, and leaves the results unwritten.
void require_success(id<MTLCommandBuffer> commands) {
  if (commands.status == MTLCommandBufferStatusCompleted) return;
  const Error error = to_error("a Metal command buffer failed", commands.error);
  const bool lacks_memory = [commands.error code] == NSInteger{MTLCommandBufferErrorOutOfMemory};
  fail(lacks_memory ? ErrorKind::memory : error.kind(), error.what());
}

id<MTLDevice> find_device() {
  // Before this version, MPSGraph also gets large matrix products wrong.
  if (@available(macOS 14.4, *)) {
    // Over SSH or in tmux there may be no default device, though there is a GPU.
    if (id<MTLDevice> device = MTLCreateSystemDefaultDevice()) return [device autorelease];
    if (id<MTLDevice> device = [[MTLCopyAllDevices() autorelease] firstObject]) return device;
    fail(ErrorKind::runtime, "this Mac offers no Metal device");
  }
  fail(ErrorKind::runtime, "it needs macOS 14.4 or later");
}

}  // namespace

CommandQueue& CommandQueue::instance() {
  static CommandQueue& queue = *new CommandQueue;  // Tensors may outlive static objects.
  return queue;
}

CommandQueue::CommandQueue() : device_(find_device()) {
  queue_ = [[device() newCommandQueue] autorelease];
  // A virtual machine may offer a device that cannot allocate.
  if (!queue_.get() || !MPSSupportsMTLDevice(device()) ||
      ![[device() newBufferWithLength:4096 options:MTLResourceStorageModeShared] autorelease])
    fail(ErrorKind::runtime, "the Metal device '", to_text(device().name), "' does not work");
}

void CommandQueue::submit(Submission work, FunctionRef<void(MPSCommandBuffer*)> encode) {
  std::unique_lock lock(mutex_);
  retire();
  if (batches_.size() > kMaxBatches) wait(lock, 1);
  if (!open_.get()) {
    open_ = [MPSCommandBuffer commandBufferFromCommandQueue:queue_.get()];
    if (!open_.get()) fail(ErrorKind::memory, "cannot make a Metal command buffer");
    batches_.push_back({completed_ + batches_.size() + 1});
  }
  Batch& batch = batches_.back();
  for (Usage* usage : work.writes) usage->writer = own_error();
  work.reads.append(work.writes);
  for (Usage* usage : work.reads) usage->last_batch = batch.number;
  auto& check = batch.checks.emplace_back(own_error(), nullptr).second;
  note_part();
  encode(open_.get());
  check = std::move(work.check);  // Only now, since it reads what the work writes.
  if (!work.is_small || batches_.size() == 1 || batch.checks.size() >= kSmallPiecesInBatch)
    commit();
}

void CommandQueue::note_part() {
  auto& parts = batches_.back().parts;
  id<MTLCommandBuffer> root = open_.get().rootCommandBuffer;
  if (parts.empty() || parts.back().get() != root) parts.emplace_back(root);
}

void CommandQueue::commit() {
  note_part();
  [std::exchange(open_, {}).get() commit];
}

// Takes off the batches that have completed, and posts their errors.
void CommandQueue::retire() {
  const auto has_ended = [](const Ref<id<MTLCommandBuffer>>& part) {
    return part.get().status >= MTLCommandBufferStatusCompleted;
  };
  while (batches_.size() > (open_.get() ? 1 : 0) &&
         std::ranges::all_of(batches_.front().parts, has_ended)) {
    const Batch& batch = batches_.front();
    for (const auto& part : batch.parts) [part.get() waitUntilCompleted];  // For its handlers.
    for (const auto& [pending, check] : batch.checks) {
      try {
        for (const auto& part : batch.parts) require_success(part.get());
        if (check) check();
      } catch (const Error& error) {
        if (!*pending) *pending = error;
      }
    }
    completed_ = batch.number;
    batches_.pop_front();
  }
}

// Waits for the oldest batches, which are committed, while other threads go on encoding.
void CommandQueue::wait(std::unique_lock<std::mutex>& lock, size_t batches) {
  std::vector<Ref<id<MTLCommandBuffer>>> parts;
  for (size_t i = 0; i < batches; ++i)
    parts.insert(parts.end(), batches_[i].parts.begin(), batches_[i].parts.end());
  lock.unlock();
  block_on([&] {
    for (const auto& part : parts) [part.get() waitUntilCompleted];
  });
  lock.lock();
  retire();
}

void CommandQueue::finish(uint64_t batch) {
  std::unique_lock lock(mutex_);
  if (open_.get()) commit();
  if (has_completed(batch) || batches_.empty()) return;
  wait(lock, std::min<uint64_t>(batch - completed_, batches_.size()));
}

void CommandQueue::raise(const Usage* read) {
  const std::lock_guard lock(mutex_);
  for (const PendingError& pending : {read ? read->writer : nullptr, own_error()}) {
    if (pending && *pending) throw *std::exchange(*pending, {});
  }
}

}  // namespace alnico::metal

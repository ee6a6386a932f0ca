#include "backends/cuda/streams.h"

namespace alnico::cuda {
namespace {

struct BorrowedStream {
  Stream& stream;
  uint64_t epoch;
};

thread_local BorrowedStream* borrowed = nullptr;
std::atomic<uint64_t> last_epoch = 0;

}  // namespace

Streams::Streams(Context& context)
    : context_(context), default_(context, true), freeing_(context, false) {}

Stream& Streams::current() {
  return borrowed && &borrowed->stream.context() == &context_ ? borrowed->stream : default_;
}

Stream& Streams::ready() {
  current().follow(default_);
  return current();
}

void Streams::borrow(FunctionRef<void()> work) {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back(context_, false);
  const auto position = idle_.begin();
  busy_.splice(busy_.end(), idle_, position);
  lock.unlock();

  BorrowedStream own{*position, ++last_epoch};
  BorrowedStream* const outer = std::exchange(borrowed, &own);
  const auto give_back = [&] {
    borrowed = outer;
    lock.lock();
    idle_.splice(idle_.begin(), busy_, position);
  };
  try {
    work();
  } catch (...) {
    give_back();
    throw;
  }
  give_back();
}

uint64_t Streams::private_epoch() { return is_borrowed() ? borrowed->epoch : 0; }

void Streams::wait() {
  current().wait();
  if (is_borrowed()) borrowed->epoch = ++last_epoch;
}

void Streams::after_last_use(uint64_t epoch, FunctionRef<void(const Stream&)> enqueue) {
  if (epoch != 0 && epoch == private_epoch()) return enqueue(current());
  const std::lock_guard lock(mutex_);
  if (busy_.empty()) return enqueue(default_);
  freeing_.follow(default_);
  for (const Stream& busy : busy_) freeing_.follow(busy);
  enqueue(freeing_);
}

void Streams::wait_for_frees() {
  for (const Stream* stream : {&current(), &default_, &freeing_}) stream->wait();
}

std::vector<Stream*> Streams::all() {
  std::vector<Stream*> streams = {&default_};
  const std::lock_guard lock(mutex_);
  for (auto* list : {&busy_, &idle_}) {
    for (Stream& stream : *list) streams.push_back(&stream);
  }
  return streams;
}

}  // namespace alnico::cuda

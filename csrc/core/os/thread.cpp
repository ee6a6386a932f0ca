#include "core/os/thread.h"

#include <memory>
#include <system_error>

namespace alnico::os {
namespace {

constexpr size_t kStackBytes = 8 << 20;

using Body = std::function<void()>;

void* run(void* body) {
  const std::unique_ptr<Body> owned(static_cast<Body*>(body));
  (*owned)();
  return nullptr;
}

}  // namespace

Thread::Thread(Body body) {
  auto owned = std::make_unique<Body>(std::move(body));
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  const int status = pthread_create(&handle_, &attributes, run, owned.get());
  pthread_attr_destroy(&attributes);
  if (status != 0)
    throw std::system_error(status, std::generic_category(), "cannot start a thread");
  owned.release();  // It now belongs to the thread.
}

Thread::~Thread() {
  if (is_joinable_) pthread_join(handle_, nullptr);
}

void Thread::detach() {
  if (std::exchange(is_joinable_, false)) pthread_detach(handle_);
}

}  // namespace alnico::os

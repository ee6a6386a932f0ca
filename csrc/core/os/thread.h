// Threads with room to work in.
#pragma once

#include <pthread.h>

#include <functional>
#include <utility>

namespace alnico::os {

// A thread with as much stack as a main thread has. `std::thread` gets 512 KiB on macOS, which is
// too little for compiling nested graphs, or for the Python code of a completion handler.
class Thread {
 public:
  // Throws std::system_error if the system has no more threads. `body` must not throw.
  explicit Thread(std::function<void()> body);
  Thread(Thread&& other) noexcept
      : handle_(other.handle_), is_joinable_(std::exchange(other.is_joinable_, false)) {}
  // Waits for the thread, unless it is detached.
  ~Thread();

  void detach();

 private:
  pthread_t handle_;
  bool is_joinable_ = true;
};

}  // namespace alnico::os

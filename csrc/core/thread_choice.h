#pragma once

namespace alnico {

// While one exists, this thread's parallel loops use `count` threads, unless that is 0.
class ThreadChoice {
 public:
  explicit ThreadChoice(int count);
  ThreadChoice(const ThreadChoice&) = delete;
  ~ThreadChoice();

 private:
  int previous_;
};

}  // namespace alnico

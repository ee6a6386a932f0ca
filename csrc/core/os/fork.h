// Surviving fork, whose child has the parent's memory but only one of its threads.
#pragma once

#include <atomic>

namespace alnico::os {

struct ForkHandlers {
  void (*before)() = nullptr;  // Those registered last run first.
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};

// Returns true, so that it can initialise a static variable.
bool on_fork(const ForkHandlers& handlers);

// For a GPU's driver, which hangs or crashes in the child of a process that has started it.
class ForkGuard {
 public:
  // Call it before each use of the driver, including the first. It fails in such a child.
  void enter();
  // Whether this is such a child, in which even destructors must leave the driver alone.
  bool is_forked() const;

 private:
  static constexpr int kUnused = -1;
  std::atomic<int> generation_ = kUnused;  // That of the process which started the driver.
};

}  // namespace alnico::os

// Giving the host a say during long work: to stop it, or to do something else while it waits.
#pragma once

#include "core/function_ref.h"

namespace alnico {

// While one exists, `poll_interrupt` on this thread calls `check`, which throws to stop the work.
class InterruptScope {
 public:
  // `check` must outlive the scope.
  explicit InterruptScope(FunctionRef<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  friend void poll_interrupt();

  FunctionRef<void()> check_;
  const InterruptScope* outer_;
};

// Called between steps, wherever a run can still be abandoned whole.
void poll_interrupt();

// Runs `wait`, which blocks on another thread, through the host's wrapper if it has set one. An
// interpreter releases its lock there, since the other thread may need it to finish.
void block_on(FunctionRef<void()> wait);
void set_blocking_wrapper(void (*wrapper)(FunctionRef<void()> wait));

}  // namespace alnico

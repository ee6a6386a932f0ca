// Long work without the GIL, which Ctrl-C still stops.
#pragma once

#include "bindings/bindings.h"

namespace alnico::python {

void bind_interrupts();

// Python's signal handlers run between the steps of `work`, and an exception from one ends it.
//
// A handler that saves a checkpoint would wait for ever on variables that the work is assigning to.
// With `assigns`, only SIGINT is heeded: the work is undone first, and starts again if the handler
// returns.
void run_interruptibly(FunctionRef<void()> work, bool assigns = false);

template <class Body>
auto interruptibly(const Body& body, bool assigns = false) {
  decltype(body()) result;
  run_interruptibly([&] { result = body(); }, assigns);
  return result;
}

}  // namespace alnico::python

#include "bindings/interrupt.h"

#include <chrono>

#include "core/interrupt.h"
#include "core/os/fork.h"

namespace alnico::python {
namespace {

// Taking the GIL can cost a switch interval, 5 ms, if another thread is busy.
constexpr auto kCheckInterval = std::chrono::milliseconds(100);

unsigned long main_thread;  // The only one that handles signals.

struct Interrupted {};

void run_handlers() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

void bind_interrupts() {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  os::on_fork({.in_child = [] { main_thread = PyThread_get_thread_ident(); }});
}

void run_interruptibly(FunctionRef<void()> work, bool assigns) {
  if (PyThread_get_thread_ident() != main_thread) return without_gil(work);
  std::optional<std::chrono::steady_clock::time_point> due;
  const auto check = [&] {
    const auto now = std::chrono::steady_clock::now();
    if (due && now < *due) return;
    if (!std::exchange(due, now + kCheckInterval)) return;
    const py::gil_scoped_acquire gil;
    if (!assigns) return run_handlers();
    if (PyOS_InterruptOccurred()) throw Interrupted();
  };
  while (true) {
    try {
      const InterruptScope scope(check);
      return without_gil(work);
    } catch (const Interrupted&) {
      PyErr_SetInterrupt();
      run_handlers();
    }
  }
}

}  // namespace alnico::python

// Starting asynchronous work for Python.
#pragma once

#include "bindings/bindings.h"
#include "runtime/jobs.h"

namespace alnico::python {

// Submits `run`, and returns its job. `listener` has the lists `waits` and `signals`, and the
// methods `scheduled(error)` and `completed(result, error)`. `result` is called with the GIL.
py::object start_job(py::handle listener, const void* lane, std::function<void()> run,
                     std::function<py::object()> result);

}  // namespace alnico::python

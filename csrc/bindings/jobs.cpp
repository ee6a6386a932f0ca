#include "bindings/jobs.h"

#include "bindings/exchange.h"
#include "bindings/interrupt.h"

namespace alnico::python {
namespace {

// The Python exception for a C++ one, or None.
py::object to_exception(std::exception_ptr thrown) {
  if (!thrown) return py::none();
  try {
    std::rethrow_exception(thrown);
  } catch (const Cancelled& error) {
    return py::module_::import("concurrent.futures").attr("CancelledError")(error.what());
  } catch (const std::exception&) {
    py::detail::try_translate_exceptions();
  }
  return py::error_already_set().value();
}

std::vector<Milestone> to_milestones(const py::iterable& pairs) {
  std::vector<Milestone> milestones;
  for (py::handle pair : pairs) {
    const auto [event, value] = pair.cast<std::pair<std::shared_ptr<Event>, uint64_t>>();
    milestones.push_back({event, value});
  }
  return milestones;
}

// Calls into Python from any thread.
void notify(FunctionRef<void()> call) {
  const py::gil_scoped_acquire gil;
  try {
    call();
  } catch (py::error_already_set& error) {
    error.discard_as_unraisable("an asynchronous alnico job");
  }
}

}  // namespace

py::object start_job(py::handle listener, const void* lane, std::function<void()> run,
                     std::function<py::object()> result) {
  const auto owner = make_owner(listener.inc_ref().ptr(), Py_DecRef);
  JobSpec work{std::move(run), lane, to_milestones(listener.attr("waits")),
               to_milestones(listener.attr("signals"))};
  work.on_scheduled = [listener](Job&, std::exception_ptr error) {
    notify([&] { listener.attr("scheduled")(to_exception(error)); });
  };
  work.on_completed = [listener, owner, result](Job&, std::exception_ptr error) {
    notify([&] {
      py::object made = py::none();
      try {
        if (!error) made = result();
      } catch (const std::exception&) {
        error = std::current_exception();
      }
      listener.attr("completed")(made, to_exception(error));
    });
  };
  return py::cast(interruptibly([&] { return submit(std::move(work)); }));
}

void bind_jobs(py::module_& module) {
  bind_interrupts();
  py::class_<Event, std::shared_ptr<Event>>(module, "Event")
      .def(py::init<>())
      .def("value", &Event::value)
      .def("signal", &Event::signal)
      .def("wait", [](const Event& self, uint64_t value, double seconds) {
        return interruptibly([&] { return self.wait(value, seconds); });
      });
  py::class_<Job, std::shared_ptr<Job>>(module, "Job", without_constructor())
      .def("cancel", [](Job& self) { without_gil([&] { self.cancel(); }); })
      .def("wait", [](const Job& self) { run_interruptibly([&] { self.wait(kForever); }); });
  module.def("stop_jobs", [] { run_interruptibly([] { stop_jobs(); }); });
}

}  // namespace alnico::python

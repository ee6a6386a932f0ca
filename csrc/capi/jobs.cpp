// Events, schedules and jobs.
#include "runtime/jobs.h"

#include "capi/handles.h"
#include "core/device_memory.h"

using namespace alnico;
using namespace alnico::capi;

struct alnico_event {
  std::shared_ptr<Event> event = std::make_shared<Event>();
};

struct alnico_schedule {
  struct Handler {
    alnico_handler function = nullptr;
    void* context = nullptr;
  };

  Handler on_scheduled, on_completed;
  std::vector<Milestone> waits, signals;
  bool borrow = false;
};

struct alnico_job {
  struct Product {
    std::vector<alnico_tensor> outputs;
    alnico_executable executable;
    std::atomic<bool> is_made = false;
  };

  std::shared_ptr<Job> job;
  std::shared_ptr<Product> product;
};

namespace {

using Product = alnico_job::Product;

void wait_or_time_out(double seconds, FunctionRef<bool(double)> wait) {
  if (!(seconds >= 0) && seconds != ALNICO_FOREVER)
    fail(ErrorKind::value, "expected seconds of at least 0, or ALNICO_FOREVER");
  if (!wait(seconds < 0 ? kForever : seconds))
    throw StatusError(ALNICO_ERROR_TIMEOUT, "the time is up");
}

JobSpec::Handler adapt(alnico_schedule::Handler handler, const std::shared_ptr<Product>& product) {
  if (!handler.function) return {};
  return [=](Job& job, std::exception_ptr error) {
    alnico_job borrowed{job.shared_from_this(), product};
    guard([&] {
      handler.function(handler.context, &borrowed, error ? report(error, "alnico_job") : ALNICO_OK);
    });
  };
}

void start(const alnico_schedule* schedule, const void* lane, alnico_job** result,
           std::function<void(Product&)> make) {
  auto handle = std::make_unique<alnico_job>(alnico_job{nullptr, std::make_shared<Product>()});
  const auto run = [product = handle->product, make = std::move(make)] {
    make(*product);
    product->is_made = true;
  };
  const alnico_schedule plan = schedule ? *schedule : alnico_schedule();
  handle->job =
      submit({run, lane, plan.waits, plan.signals, adapt(plan.on_scheduled, handle->product),
              adapt(plan.on_completed, handle->product)});
  if (result) *result = handle.release();
}

const Product& product_of(const alnico_job* job) {
  if (!need(job, "job").product->is_made) fail(ErrorKind::runtime, "the job has not succeeded");
  return *job->product;
}

}  // namespace

alnico_status alnico_event_create(alnico_event** result) {
  return give(result, [] { return alnico_event(); });
}

alnico_status alnico_event_value(const alnico_event* event, uint64_t* value) {
  return guard([&] { need(value, "value") = need(event, "event").event->value(); });
}

alnico_status alnico_event_signal(alnico_event* event, uint64_t value) {
  return guard([&] { need(event, "event").event->signal(value); });
}

alnico_status alnico_event_wait(const alnico_event* event, uint64_t value, double seconds) {
  return guard([&] {
    wait_or_time_out(seconds,
                     [&](double limit) { return need(event, "event").event->wait(value, limit); });
  });
}

void alnico_event_release(alnico_event* event) { delete event; }

alnico_status alnico_schedule_create(alnico_schedule** result) {
  return give(result, [] { return alnico_schedule(); });
}

alnico_status alnico_schedule_on_scheduled(alnico_schedule* schedule, alnico_handler handler,
                                           void* context) {
  return guard([&] { need(schedule, "schedule").on_scheduled = {handler, context}; });
}

alnico_status alnico_schedule_on_completed(alnico_schedule* schedule, alnico_handler handler,
                                           void* context) {
  return guard([&] { need(schedule, "schedule").on_completed = {handler, context}; });
}

alnico_status alnico_schedule_wait(alnico_schedule* schedule, alnico_event* event, uint64_t value) {
  return guard(
      [&] { need(schedule, "schedule").waits.push_back({need(event, "event").event, value}); });
}

alnico_status alnico_schedule_signal(alnico_schedule* schedule, alnico_event* event,
                                     uint64_t value) {
  return guard(
      [&] { need(schedule, "schedule").signals.push_back({need(event, "event").event, value}); });
}

alnico_status alnico_schedule_set_borrow(alnico_schedule* schedule, bool borrow) {
  return guard([&] { need(schedule, "schedule").borrow = borrow; });
}

void alnico_schedule_release(alnico_schedule* schedule) { delete schedule; }

alnico_status alnico_run_async(const alnico_executable* executable, Handles inputs,
                               size_t input_count, Handles outputs, size_t output_count,
                               const alnico_schedule* schedule, alnico_job** job) {
  if (job) *job = nullptr;
  return guard([&] {
    const auto self = need(executable, "executable").executable;
    std::vector<alnico_tensor> sources = copy_handles(inputs, input_count, "inputs");
    const bool borrow = schedule && schedule->borrow;
    for (alnico_tensor& source : sources) {
      const Value held = for_later(source.value(), borrow);
      if (!borrow) source = alnico_tensor(held);
    }
    const bool has_targets = outputs != nullptr;
    const auto targets = copy_handles(outputs, has_targets ? output_count : 0, "outputs");
    for (const alnico_tensor& target : targets) for_later(target.value(), true);

    start(schedule, self.get(), job, [=](Product& product) {
      run_on_own_stream(self->options().device, [&] {
        Values values;
        for (const alnico_tensor& source : sources) values.push_back(source.value());
        if (has_targets) return run_into(*self, values, product.outputs = targets);
        for (const Value& result : self->call(values)) product.outputs.emplace_back(result);
      });
    });
  });
}

alnico_status alnico_compile_async(alnico_graph* graph, Handles inputs, size_t input_count,
                                   Handles outputs, const char* const* output_names,
                                   size_t output_count, const alnico_options* options,
                                   const alnico_schedule* schedule, alnico_job** job) {
  if (job) *job = nullptr;
  return guard([&] {
    const auto compile =
        plan_compile(graph, inputs, input_count, outputs, output_names, output_count, options);
    start(schedule, nullptr, job, [=](Product& product) {
      product.executable = compile();
      plan_ahead(*product.executable.executable);
    });
  });
}

alnico_status alnico_job_wait(const alnico_job* job, double seconds) {
  return guard([&] {
    wait_or_time_out(seconds, [&](double limit) { return need(job, "job").job->wait(limit); });
    if (job->job->error()) std::rethrow_exception(job->job->error());
  });
}

alnico_status alnico_job_cancel(alnico_job* job) {
  return guard([&] { need(job, "job").job->cancel(); });
}

alnico_status alnico_job_outputs(const alnico_job* job, alnico_tensor** outputs, size_t count) {
  return guard([&] {
    const Results results(outputs, count);
    Values values;
    for (const alnico_tensor& output : product_of(job).outputs) values.push_back(output.value());
    results.set(values);
  });
}

alnico_status alnico_job_executable(const alnico_job* job, alnico_executable** result) {
  return give(result, [&] {
    if (!product_of(job).executable.executable)
      fail(ErrorKind::type, "the job did not compile anything");
    return product_of(job).executable;
  });
}

void alnico_job_release(alnico_job* job) { delete job; }

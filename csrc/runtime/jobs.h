// Work that runs on other threads, and the events that order it.
#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <memory>
#include <thread>
#include <vector>

#include "core/error.h"

namespace alnico {

// `submit` waits while this many jobs could start, and fails beyond the second limit.
inline constexpr int kMaxReadyJobs = 64;
inline constexpr int kMaxQueuedJobs = 4096;

inline constexpr double kForever = std::numeric_limits<double>::infinity();

// Everything that waits here polls for interrupts meanwhile.

// A counter that never decreases.
class Event {
 public:
  uint64_t value() const { return value_; }
  void signal(uint64_t value);
  // Returns whether the counter reached `value` in time.
  bool wait(uint64_t value, double seconds) const;

 private:
  friend class Queue;

  std::atomic<uint64_t> value_ = 0;
};

struct Milestone {
  std::shared_ptr<Event> event;
  uint64_t value;
};

struct Cancelled : Error {
  Cancelled() : Error(ErrorKind::runtime, "the work was cancelled") {}
  ~Cancelled() override;  // The key function, as in `Error`.
};

class Job;

struct JobSpec {
  // Takes the error so far, or null, and must not throw.
  using Handler = std::function<void(Job&, std::exception_ptr)>;

  std::function<void()> run = {};
  // Jobs of one lane run one at a time, in the order of submission among those that are ready.
  const void* lane = nullptr;
  std::vector<Milestone> waits = {}, signals = {};
  // Whatever happens, these follow once each: `on_scheduled`, the signals, and `on_completed`.
  // But the signals of a job that is cancelled in the queue wait for the jobs that it awaited,
  // and for lower values of the same events.
  Handler on_scheduled = {}, on_completed = {};
};

class Job : public std::enable_shared_from_this<Job> {
 public:
  // A job that has not started is completed here, on this thread. A running one stops at its next
  // step, if it has one.
  void cancel();
  // Returns whether it completed in time, handlers included.
  bool wait(double seconds) const;
  // Null after success. Read it once the job has completed.
  std::exception_ptr error() const { return error_; }

 private:
  friend class Queue;

  JobSpec work_;
  std::vector<Milestone> signals_;  // Those of the work, which other threads read while it runs.
  class Queue* queue_ = nullptr;
  std::thread::id thread_;  // The one that runs it.
  std::exception_ptr error_;
  std::atomic<bool> is_cancelled_ = false;
  bool is_done_ = false;
};

std::shared_ptr<Job> submit(JobSpec work);

// Cancels every job, waits for them, and refuses new ones. It runs by itself at exit.
void stop_jobs();

}  // namespace alnico

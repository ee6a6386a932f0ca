#include "runtime/jobs.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <mutex>
#include <utility>

#include "core/interrupt.h"
#include "core/os/fork.h"
#include "core/os/thread.h"

namespace alnico {
namespace {

// Runs share the CPU's thread pool, so more workers would only keep more lanes from waiting.
constexpr int kMaxWorkers = 16;
constexpr double kPollSeconds = 0.05;
// Time for a cancelled job to reach the end of its step. A handler could hold it up for ever.
constexpr double kStoppingSeconds = 1;

thread_local bool is_worker = false;

}  // namespace

Cancelled::~Cancelled() = default;

// One lock guards all jobs and events: they change once per run, not once per step.
class Queue {
 public:
  using Jobs = std::list<std::shared_ptr<Job>>;
  using Lock = std::unique_lock<std::mutex>;

  // Never destroyed, since its workers end with the process.
  static Queue*& instance() {
    static Queue* queue = [] {
      os::on_fork({.in_child = [] { instance() = new Queue; }});
      std::atexit(stop_jobs);
      return new Queue;
    }();
    return queue;
  }

  std::shared_ptr<Job> submit(JobSpec work) {
    const auto job = std::make_shared<Job>();
    job->signals_ = std::exchange(work.signals, {});
    job->work_ = std::move(work);
    job->queue_ = this;
    Lock lock(mutex_);
    // A handler must not wait for the jobs that are behind its own.
    if (!is_worker) {
      await(lock, kForever, [&] {
        return !is_ready(job) || std::ranges::count_if(queued_, is_ready) < kMaxReadyJobs;
      });
    }
    if (is_stopped_)
      fail(ErrorKind::runtime, "cannot start asynchronous work while the process exits");
    if (std::ssize(queued_) >= kMaxQueuedJobs) {
      fail(ErrorKind::runtime, "the queue is full: ", kMaxQueuedJobs, " jobs are waiting to start");
    }
    if (workers_ == 0) add_worker();
    queued_.push_back(job);
    announce();
    return job;
  }

  void signal(std::atomic<uint64_t>& counter, uint64_t value) {
    const Lock lock(mutex_);
    counter = std::max(counter.load(), value);
    send_deferred_signals();
    announce();
  }

  void cancel(Job& job) {
    job.is_cancelled_ = true;
    Lock lock(mutex_);
    const auto found = std::ranges::find(queued_, job.shared_from_this());
    if (found != queued_.end()) {
      defer_signals(found);
      execute(lock, found);
    } else if (!deferred_.empty() && !is_own(job)) {
      // So that a caller who cancels a whole chain of jobs finds all their signals sent.
      await(lock, kStoppingSeconds, [&] { return are_reached(job.signals_); });
    }
  }

  bool wait(double seconds, FunctionRef<bool()> is_over) {
    Lock lock(mutex_);
    return await(lock, seconds, is_over);
  }

  bool wait(const Job& job, double seconds) {
    return wait(seconds, [&] {
      if (job.is_done_) return true;
      if (job.queue_ != this)
        fail(ErrorKind::runtime, "the job was left behind in the parent process");
      if (is_own(job)) fail(ErrorKind::runtime, "a handler cannot wait for its own job");
      return false;
    });
  }

  void stop() {
    Lock lock(mutex_);
    is_stopped_ = true;
    for (const Jobs* jobs : {&running_, &queued_}) {
      for (const auto& job : *jobs) job->is_cancelled_ = true;
    }
    while (!queued_.empty()) execute(lock, queued_.begin());
    await(lock, kForever,
          [&] { return std::ranges::all_of(running_, [](auto& job) { return is_own(*job); }); });
  }

 private:
  // The signals of a cancelled job.
  struct Deferred {
    std::vector<Milestone> waits, signals;
  };

  static bool is_own(const Job& job) { return job.thread_ == std::this_thread::get_id(); }

  static bool is_ready(const std::shared_ptr<Job>& job) { return are_reached(job->work_.waits); }

  static bool are_reached(const std::vector<Milestone>& milestones) {
    return std::ranges::all_of(milestones,
                               [](const Milestone& m) { return m.event->value() >= m.value; });
  }

  // Whether a job that has not ended will bring an event to a value.
  bool is_promised(const Milestone& wait) const {
    const auto reaches = [&](const Milestone& signal) {
      return signal.event == wait.event && signal.value >= wait.value;
    };
    const auto promises = [&](const auto& job) {
      return std::ranges::any_of(job->signals_, reaches);
    };
    const auto is_due = [&](const Deferred& entry) {
      return std::ranges::any_of(entry.signals, reaches);
    };
    return std::ranges::any_of(queued_, promises) || std::ranges::any_of(running_, promises) ||
           std::ranges::any_of(deferred_, is_due);
  }

  // A signal also tells that what its job waited for is done, and a high value passes for all lower
  // ones. So a job that is cancelled in the queue leaves its signals until that is true.
  void defer_signals(Jobs::iterator position) {
    Job& job = **position;
    if (job.signals_.empty()) return;
    Deferred entry{{}, std::exchange(job.signals_, {})};
    const auto is_passed = [&](const Milestone& other) {
      return std::ranges::any_of(entry.signals, [&](const Milestone& signal) {
        return signal.event == other.event && signal.value > other.value;
      });
    };
    const bool would_start_another = std::ranges::any_of(queued_, [&](const auto& other) {
      return other.get() != &job && std::ranges::any_of(other->work_.waits, is_passed);
    });
    // What only the caller could signal is let go, since it may never do so once it has cancelled.
    for (const Milestone& wait : job.work_.waits) {
      if (is_promised(wait) || (is_passed(wait) && would_start_another))
        entry.waits.push_back(wait);
    }
    const auto follow = [&](const std::vector<Milestone>& signals) {
      std::ranges::copy_if(signals, std::back_inserter(entry.waits), is_passed);
    };
    for (const auto& earlier : running_) follow(earlier->signals_);
    for (const auto& earlier : std::ranges::subrange(queued_.begin(), position))
      follow(earlier->signals_);
    for (const Deferred& earlier : deferred_) follow(earlier.signals);
    if (are_reached(entry.waits)) {
      job.signals_ = std::move(entry.signals);
    } else {
      deferred_.push_back(std::move(entry));
    }
  }

  void send_deferred_signals() {
    for (auto entry = deferred_.begin(); entry != deferred_.end();) {
      if (!are_reached(entry->waits)) {
        ++entry;
        continue;
      }
      for (const auto& [event, value] : entry->signals)
        event->value_ = std::max(event->value(), value);
      deferred_.erase(entry);
      entry = deferred_.begin();  // They may have freed an earlier one.
    }
  }

  Jobs::iterator next() {
    return std::ranges::find_if(queued_, [&](const auto& job) {
      return std::ranges::count(busy_lanes_, job->work_.lane) == 0 && is_ready(job);
    });
  }

  bool await(Lock& lock, double seconds, FunctionRef<bool()> is_over) {
    using Seconds = std::chrono::duration<double>;
    const auto start = std::chrono::steady_clock::now();
    while (!is_over()) {
      const double left = seconds - Seconds(std::chrono::steady_clock::now() - start).count();
      if (!(left > 0)) return false;
      changed_.wait_for(lock, Seconds(std::min(left, kPollSeconds)));
      lock.unlock();
      poll_interrupt();
      lock.lock();
    }
    return true;
  }

  void announce() {
    changed_.notify_all();
    if (next() == queued_.end()) return;
    if (workers_ > std::ssize(busy_lanes_)) return has_work_.notify_one();
    try {
      if (workers_ < kMaxWorkers) add_worker();
    } catch (const std::system_error&) {
      // The workers that exist will get to it.
    }
  }

  void add_worker() {
    os::Thread([this] { serve(); }).detach();
    ++workers_;
  }

  void serve() {
    is_worker = true;
    for (Lock lock(mutex_);;) {
      has_work_.wait(lock, [&] { return next() != queued_.end(); });
      const auto position = next();
      const void* lane = (*position)->work_.lane;
      busy_lanes_.push_back(lane);
      execute(lock, position);
      busy_lanes_.erase(std::ranges::find(busy_lanes_, lane));
    }
  }

  void execute(Lock& lock, Jobs::iterator position) {
    Job& job = **position;
    job.thread_ = std::this_thread::get_id();
    running_.splice(running_.end(), queued_, position);
    announce();
    lock.unlock();
    perform(job, std::exchange(job.work_, {}));  // What it holds is released without the lock.
    lock.lock();
    job.is_done_ = true;
    running_.erase(position);
    changed_.notify_all();
  }

  static void perform(Job& job, JobSpec work) {
    if (job.is_cancelled_) job.error_ = std::make_exception_ptr(Cancelled());
    if (work.on_scheduled) work.on_scheduled(job, job.error_);
    try {
      const auto check = [&] {
        if (job.is_cancelled_) throw Cancelled();
      };
      check();
      const InterruptScope scope(check);
      work.run();
    } catch (...) {
      job.error_ = std::current_exception();
    }
    for (const auto& [event, value] : job.signals_) event->signal(value);
    if (work.on_completed) work.on_completed(job, job.error_);
  }

  std::mutex mutex_;
  std::condition_variable changed_, has_work_;
  Jobs queued_, running_;
  std::list<Deferred> deferred_;
  std::vector<const void*> busy_lanes_;  // One for each worker that has a job.
  int workers_ = 0;
  bool is_stopped_ = false;
};

void Event::signal(uint64_t value) { Queue::instance()->signal(value_, value); }

bool Event::wait(uint64_t value, double seconds) const {
  return Queue::instance()->wait(seconds, [&] { return value_ >= value; });
}

void Job::cancel() { Queue::instance()->cancel(*this); }
bool Job::wait(double seconds) const { return Queue::instance()->wait(*this, seconds); }

std::shared_ptr<Job> submit(JobSpec work) { return Queue::instance()->submit(std::move(work)); }
void stop_jobs() { Queue::instance()->stop(); }

}  // namespace alnico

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

  std::shared_ptr<Job> submit(Work work) {
    const auto job = std::make_shared<Job>();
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
    announce();
  }

  void cancel(Job& job) {
    job.is_cancelled_ = true;
    Lock lock(mutex_);
    const auto found = std::ranges::find(queued_, job.shared_from_this());
    if (found != queued_.end()) execute(lock, found);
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
  static bool is_own(const Job& job) { return job.thread_ == std::this_thread::get_id(); }

  static bool is_ready(const std::shared_ptr<Job>& job) {
    return std::ranges::all_of(job->work_.waits,
                               [](const Milestone& m) { return m.event->value() >= m.value; });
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

  static void perform(Job& job, Work work) {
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
    for (const auto& [event, value] : work.signals) event->signal(value);
    if (work.on_completed) work.on_completed(job, job.error_);
  }

  std::mutex mutex_;
  std::condition_variable changed_, has_work_;
  Jobs queued_, running_;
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

std::shared_ptr<Job> submit(Work work) { return Queue::instance()->submit(std::move(work)); }
void stop_jobs() { Queue::instance()->stop(); }

}  // namespace alnico

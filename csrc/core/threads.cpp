#include "core/threads.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/os/cpu_count.h"
#include "core/os/fork.h"
#include "core/os/thread.h"
#include "core/shape.h"
#include "core/thread_choice.h"

namespace alnico {
namespace {

constexpr int64_t kTaskCost =
    16 << 10;  // Handing over less work than this costs more than it saves.
constexpr int64_t kTasksPerThread = 8;
constexpr size_t kMaxPools = 4;
// Long enough to bridge the serial steps of a run, and short enough for an idle process to be idle.
constexpr auto kSpinTime = std::chrono::microseconds(300);

thread_local bool inside_task = false;
thread_local bool prefers_sleep = false;
thread_local int chosen_threads = 0;

// Waits a little, and now and then lets a thread that has no core of its own run.
void relax(unsigned round) {
  if (round % 128 == 127) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

class ThreadPool {
 public:
  explicit ThreadPool(int threads) : shares_(threads) {
    workers_.reserve(threads);
    try {
      for (int id = 1; id < threads; ++id) workers_.emplace_back([this, id] { serve(id); });
    } catch (const std::system_error&) {
      // The threads that did start take over the shares of the others.
    }
  }

  ~ThreadPool() {
    stopping_ = true;
    announce();
    workers_.clear();  // Joins them, while all that they use still exists.
  }

  int size() const { return static_cast<int>(shares_.size()); }

  void run(int64_t count, FunctionRef<void(int64_t)> task) {
    for (int id = 0; id < size(); ++id) {
      shares_[id].next.store(count * id / size(), std::memory_order_relaxed);
      shares_[id].end = count * (id + 1) / size();
    }
    spin_.store(!prefers_sleep, std::memory_order_relaxed);
    task_ = &task;
    announce();
    inside_task = true;
    drain(0, task);
    inside_task = false;
    // Wait only for workers that joined in: one that is not scheduled holds nobody up.
    task_ = nullptr;
    for (unsigned round = 0; active_ > 0; ++round) relax(round);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  struct alignas(128) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void announce() {
    ++generation_;
    if (sleepers_ > 0) {
      std::lock_guard lock(mutex_);
      wake_.notify_all();
    }
  }

  void await_change(uint64_t seen) {
    if (spin_.load(std::memory_order_relaxed)) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      for (unsigned round = 1; round % 64 != 0 || std::chrono::steady_clock::now() < deadline;
           ++round) {
        if (generation_ != seen) return;
        relax(round);
      }
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, [&] { return generation_ != seen; });
    --sleepers_;
  }

  void serve(int id) {
    inside_task = true;
    for (uint64_t seen = 0;;) {
      await_change(seen);
      seen = generation_;
      if (stopping_) return;
      ++active_;
      if (const auto* task = task_.load()) drain(id, *task);
      --active_;
    }
  }

  // Works through this thread's share, then helps with the others.
  void drain(int id, FunctionRef<void(int64_t)> task) {
    try {
      for (int k = 0; k < size(); ++k) {
        Share& share = shares_[(id + k) % size()];
        for (int64_t i; (i = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;)
          task(i);
      }
    } catch (...) {
      std::lock_guard lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
  }

  std::vector<Share> shares_;
  std::vector<os::Thread> workers_;
  alignas(128) std::atomic<uint64_t> generation_ = 0;
  std::atomic<const FunctionRef<void(int64_t)>*> task_ = nullptr;
  std::atomic<bool> spin_ = false;
  std::atomic<bool> stopping_ = false;
  alignas(128) std::atomic<int> active_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr error_;
};

std::atomic<int> wanted_threads = 0;
std::atomic<bool> pool_taken = false;
// By size, since executables may choose their own. They belong to whoever set pool_taken, and their
// workers end with the process.
std::map<int, ThreadPool>* pools = nullptr;

// A child has none of the parent's workers, so it abandons the pools and starts its own.
[[maybe_unused]] const bool threads_fork_handler = os::on_fork({.in_child = [] {
  pools = nullptr;
  pool_taken = false;
}});

}  // namespace

int thread_count() {
  if (wanted_threads.load(std::memory_order_relaxed) == 0) wanted_threads = default_thread_count();
  return wanted_threads.load(std::memory_order_relaxed);
}

void set_thread_count(int count) {
  if (count < 1 || count > kMaxThreads) {
    fail(ErrorKind::value, "the thread count must be from 1 to ", kMaxThreads, ", got ", count);
  }
  wanted_threads = count;
}

int available_threads() {
  return inside_task ? 1 : chosen_threads > 0 ? chosen_threads : thread_count();
}

void parallel_tasks(int64_t count, FunctionRef<void(int64_t)> task) {
  const int threads = count > 1 ? available_threads() : 1;
  if (threads == 1 || pool_taken.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  struct Release {
    ~Release() { pool_taken.store(false, std::memory_order_release); }
  } release;
  if (!pools) pools = new std::map<int, ThreadPool>;
  if (!pools->contains(threads) && (chosen_threads == 0 || pools->size() >= kMaxPools))
    pools->clear();
  pools->try_emplace(threads, threads).first->second.run(count, task);
}

void parallel_for(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  cost = std::clamp<int64_t>(cost, 1, kTaskCost);
  if (count < 2 * kTaskCost && count * cost < 2 * kTaskCost) return body(0, count);
  const int threads = available_threads();
  if (threads == 1) return body(0, count);
  const int64_t parts = std::min(count / (kTaskCost / cost), threads * kTasksPerThread);
  const auto start = [&](int64_t part) {
    return count / parts * part + std::min(part, count % parts);
  };
  parallel_tasks(parts, [&](int64_t part) { body(start(part), start(part + 1)); });
}

ThreadChoice::ThreadChoice(int count) : previous_(chosen_threads) {
  if (count > 0) chosen_threads = count;
}
ThreadChoice::~ThreadChoice() { chosen_threads = previous_; }

EfficiencyScope::EfficiencyScope(bool enabled) : previous_(std::exchange(prefers_sleep, enabled)) {}
EfficiencyScope::~EfficiencyScope() { prefers_sleep = previous_; }

}  // namespace alnico

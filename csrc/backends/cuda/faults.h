// Errors that kernels meet, such as an index out of range. A call returns before its kernels have
// run, so its results carry its verdict, and hand that on to all that is computed from them.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

namespace alnico::cuda {

// Kernels know these by their numbers.
enum FaultKind : int64_t { kPending = -1, kNoFault, kBadIndex, kBadOffsets, kSingular };

struct Fault {
  int64_t kind, value, limit;
};

// The kernel that ends a call which can fault. Its arguments are the stream's fault, which it
// clears, and the verdict's.
extern const std::string kReportKernel;

// The outcome of one call, in host memory that the GPU writes.
class Verdict {
 public:
  // A context is active.
  Verdict();
  Verdict(const Verdict&) = delete;
  ~Verdict();

  Fault* fault() const { return fault_; }

 private:
  friend class Verdicts;

  Fault* fault_;
  std::atomic<bool> is_raised_ = false;
};

// Those that are pending, or have a fault that nobody has raised.
class Verdicts {
 public:
  void add(std::shared_ptr<Verdict> verdict);
  void add(const Verdicts& others);

  bool empty() const { return open_.empty(); }
  // Raises the first fault, and counts the others as raised with it. Their work has finished.
  void raise() const;

 private:
  std::vector<std::shared_ptr<Verdict>> open_;
};

}  // namespace alnico::cuda

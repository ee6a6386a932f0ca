// Errors that kernels meet, such as an index out of range. A call returns before its kernels have
// run, so its results carry its pending status, and pass that on to all that is computed from them.
// Whoever first reads such a tensor gets the error.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

namespace alnico::cuda {

// These two are also in kernels/faults.cuh.
enum FaultKind : int64_t { kPending = -1, kNoFault, kBadIndex, kBadOffsets, kSingular };

struct Fault {
  int64_t kind, value, limit;
};

// The kernel that ends a call which can fault. Its arguments are the stream's fault, which it
// clears, and that of the call's status.
extern const std::string kPublishFaultKernel;

// The outcome of one call, in host memory that the GPU writes.
class CallStatus {
 public:
  // A context is active.
  CallStatus();
  CallStatus(const CallStatus&) = delete;
  ~CallStatus();

  Fault* fault() const { return fault_; }
  FaultKind kind() const;

 private:
  friend class PendingErrors;

  Fault* fault_;
  std::atomic<bool> is_raised_ = false;
};

// The statuses of calls that are still running, or have a fault that nobody has raised.
class PendingErrors {
 public:
  PendingErrors() = default;
  explicit PendingErrors(std::shared_ptr<CallStatus> status) : statuses_{std::move(status)} {}

  void add(const PendingErrors& others);
  bool empty() const { return statuses_.empty(); }
  // Raises the first fault, and counts the others as raised with it. Their work has finished.
  void raise() const;

 private:
  std::vector<std::shared_ptr<CallStatus>> statuses_;
};

}  // namespace alnico::cuda

#include "backends/cuda/faults.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "backends/cuda/libraries.h"
#include "core/error.h"

namespace alnico::cuda {
namespace {

constexpr int kFaultsPerBlock = 1024;

// The GPU may have yet to write those at the back.
std::mutex spare_mutex;
auto& spare_faults = *new std::deque<Fault*>;

FaultKind kind_of(const Fault& fault) {
  return static_cast<FaultKind>(__atomic_load_n(&fault.kind, __ATOMIC_ACQUIRE));
}

}  // namespace

const std::string kPublishFaultKernel = R"(#include "faults.cuh"
extern "C" __global__ void run(Fault* met, Fault* published) { publish_fault(met, published); })";

CallStatus::CallStatus() {
  const std::lock_guard lock(spare_mutex);
  if (spare_faults.empty() || kind_of(*spare_faults.front()) == kPending) {
    void* block;
    driver().cuMemAllocHost_v2(&block, kFaultsPerBlock * sizeof(Fault));
    for (int i = 0; i < kFaultsPerBlock; ++i)
      spare_faults.push_front(new (static_cast<Fault*>(block) + i) Fault{});
  }
  fault_ = spare_faults.front();
  spare_faults.pop_front();
  fault_->kind = kPending;
}

CallStatus::~CallStatus() {
  const std::lock_guard lock(spare_mutex);
  spare_faults.push_back(fault_);
}

FaultKind CallStatus::kind() const { return kind_of(*fault_); }

void PendingErrors::add(const PendingErrors& others) {
  if (others.empty()) return;
  for (const auto& status : others.statuses_) {
    if (std::ranges::count(statuses_, status) == 0) statuses_.push_back(status);
  }
  std::erase_if(statuses_, [](const auto& status) {
    return status->is_raised_ || status->kind() == kNoFault;
  });
}

void PendingErrors::raise() const {
  const Fault* first = nullptr;
  for (const auto& status : statuses_) {
    if (status->kind() > kNoFault && !status->is_raised_.exchange(true) && !first)
      first = status->fault_;
  }
  if (!first) return;
  const auto [kind, value, limit] = *first;
  if (kind == kSingular) fail(ErrorKind::value, "inv: the matrix is singular");
  if (kind == kBadOffsets)
    fail(ErrorKind::value, "expected offsets that rise from 0 to the number of entries, ", limit);
  fail(ErrorKind::index, "index ", value, " is out of range for an axis of size ", limit);
}

}  // namespace alnico::cuda

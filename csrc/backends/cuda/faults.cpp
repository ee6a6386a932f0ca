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

int64_t kind_of(Fault& fault) { return std::atomic_ref(fault.kind).load(); }

}  // namespace

const std::string kReportKernel = R"(
extern "C" __global__ void run(int64* met, volatile int64* verdict) {
  if (met[0]) {
    verdict[1] = met[1], verdict[2] = met[2];
    __threadfence_system();
  }
  verdict[0] = met[0];
  met[0] = 0;
})";

Verdict::Verdict() {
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

Verdict::~Verdict() {
  const std::lock_guard lock(spare_mutex);
  spare_faults.push_back(fault_);
}

void Verdicts::add(std::shared_ptr<Verdict> verdict) {
  Verdicts one;
  one.open_.push_back(std::move(verdict));
  add(one);
}

void Verdicts::add(const Verdicts& others) {
  if (others.empty()) return;
  for (const auto& verdict : others.open_) {
    if (std::ranges::count(open_, verdict) == 0) open_.push_back(verdict);
  }
  std::erase_if(open_, [](const auto& verdict) {
    return verdict->is_raised_ || kind_of(*verdict->fault_) == kNoFault;
  });
}

void Verdicts::raise() const {
  const Fault* first = nullptr;
  for (const auto& verdict : open_) {
    if (kind_of(*verdict->fault_) > kNoFault && !verdict->is_raised_.exchange(true) && !first)
      first = verdict->fault_;
  }
  if (!first) return;
  const auto [kind, value, limit] = *first;
  if (kind == kSingular) fail(ErrorKind::value, "inv: the matrix is singular");
  if (kind == kBadOffsets)
    fail(ErrorKind::value, "expected offsets that rise from 0 to the number of entries, ", limit);
  fail(ErrorKind::index, "index ", value, " is out of range for an axis of size ", limit);
}

}  // namespace alnico::cuda

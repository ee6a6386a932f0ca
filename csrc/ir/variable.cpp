#include "ir/variable.h"

#include <condition_variable>
#include <functional>
#include <mutex>

#include "core/interrupt.h"
#include "core/os/fork.h"

namespace alnico {
namespace {

// One lock guards the bookkeeping of all variables, and is never held while computing.
struct Ledger {
  std::mutex mutex;
  std::condition_variable released;
  // Those of the transactions that assign.
  struct Claim {
    const Variables* variables;
    std::span<const int> assigned;
  };
  std::vector<Claim> claims;
  // In a forked child: those that a thread of the parent may have left half written.
  Variables torn;
};

Ledger& ledger() {
  static Ledger& instance = *new Ledger;  // Other threads may use it while the process exits.
  return instance;
}

void enter_child() {
  Ledger& own = ledger();
  new (&own.released) std::condition_variable;  // Its waiters are gone.
  for (const auto& [variables, assigned] : std::exchange(own.claims, {})) {
    for (int index : assigned) own.torn.push_back((*variables)[index]);
  }
  own.mutex.unlock();
}

[[maybe_unused]] const bool fork_handler =
    os::on_fork({[] { ledger().mutex.lock(); }, [] { ledger().mutex.unlock(); }, enter_child});

// Fails if the wait would never end.
bool must_wait(const Variable& variable, bool is_claimed) {
  if (is_claimed && std::ranges::count(ledger().torn, &variable, &std::shared_ptr<Variable>::get))
    fail(ErrorKind::runtime, "variable '", variable.name,
         "': another thread was assigning to it at the time of fork");
  return is_claimed;
}

// Takes the lock at a moment when `is_free` holds.
std::unique_lock<std::mutex> lock_when(FunctionRef<bool()> is_free) {
  std::unique_lock lock(ledger().mutex);
  while (!is_free()) {
    lock.unlock();
    block_on([&] {
      std::unique_lock waiting(ledger().mutex);
      ledger().released.wait_for(waiting, std::chrono::milliseconds(50), is_free);
    });
    poll_interrupt();
    lock.lock();
  }
  return lock;
}

Tensor frozen_copy(const Tensor& tensor) {
  Tensor copy = tensor.clone();
  copy.storage()->access = Access::frozen;
  return copy;
}

}  // namespace

Variable::Variable(std::string variable_name, const Tensor& initial)
    : name(std::move(variable_name)),
      type_{initial.dtype(), to_dims(initial.shape())},
      value_(frozen_copy(initial)) {}

Tensor Variable::read() {
  const auto lock = lock_when([&] { return !must_wait(*this, is_claimed_); });
  return value_;
}

void Variable::write(const Tensor& value) {
  require_fit({value.dtype(), to_dims(value.shape())});
  Tensor fresh = frozen_copy(value);
  const auto lock = lock_when([&] { return !must_wait(*this, is_claimed_); });
  std::swap(value_, fresh);
  ++version_;
}

void Variable::require_fit(const Type& given) const {
  const bool same_dtype = given.dtype == type_.dtype;
  if (same_dtype && std::ranges::equal(given.shape, type_.shape, std::not_fn(surely_differ)))
    return;
  fail(same_dtype ? ErrorKind::value : ErrorKind::type, "variable '", name, "': expected ", type_,
       ", got ", given);
}

Transaction::Transaction(const Variables& variables, std::span<const int> assigned)
    : variables_(variables), claimed_(assigned) {
  if (variables.empty()) return;
  values_.reserve(variables.size());
  {
    const auto lock = lock_when([&] {
      return std::ranges::none_of(variables,
                                  [](const auto& v) { return must_wait(*v, v->is_claimed_); });
    });
    if (!claimed_.empty()) ledger().claims.push_back({&variables_, claimed_});
    for (int index : claimed_) variables[index]->is_claimed_ = true;
    for (const auto& variable : variables) {
      values_.push_back(variable->value_);
      if (!variable->is_claimed_) version_ += variable->version_;
    }
  }
  try {
    for (int index : claimed_) {
      if (values_[index].storage().use_count() > 2) values_[index] = values_[index].clone();
    }
  } catch (...) {
    release();
    throw;
  }
}

Transaction::~Transaction() { release(); }

void Transaction::commit(std::span<const Tensor> results) {
  // The claim keeps every other thread away until it is released.
  for (size_t i = 0; i < claimed_.size(); ++i) {
    Variable& variable = *variables_[claimed_[i]];
    variable.value_ = results[i];
    variable.value_.storage()->access = Access::frozen;
    ++variable.version_;
  }
}

void Transaction::release() {
  if (claimed_.empty()) return;
  values_.clear();
  const std::lock_guard lock(ledger().mutex);
  for (int index : claimed_) variables_[index]->is_claimed_ = false;
  std::erase_if(ledger().claims, [&](const auto& claim) { return claim.variables == &variables_; });
  ledger().released.notify_all();
}

}  // namespace alnico

#include "core/interrupt.h"

#include <utility>

namespace alnico {
namespace {

thread_local const InterruptScope* innermost = nullptr;
void (*blocking_wrapper)(FunctionRef<void()>) = nullptr;

}  // namespace

InterruptScope::InterruptScope(FunctionRef<void()> check)
    : check_(check), outer_(std::exchange(innermost, this)) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

void poll_interrupt() {
  for (const InterruptScope* scope = innermost; scope; scope = scope->outer_) scope->check_();
}

void block_on(FunctionRef<void()> wait) { blocking_wrapper ? blocking_wrapper(wait) : wait(); }

void set_blocking_wrapper(void (*wrapper)(FunctionRef<void()>)) { blocking_wrapper = wrapper; }

}  // namespace alnico

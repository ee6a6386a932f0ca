#include "core/os/fork.h"

#include <pthread.h>

#include "core/error.h"

namespace alnico::os {
namespace {

int generation = 0;  // How many forks lie between this process and the one that loaded alnico.

[[maybe_unused]] const bool counts_forks = on_fork({.in_child = [] { ++generation; }});

}  // namespace

bool on_fork(const ForkHandlers& handlers) {
  pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
  return true;
}

void ForkGuard::enter() {
  if (generation_ == kUnused) generation_ = generation;
  if (is_forked())
    fail(ErrorKind::runtime,
         "a GPU that was used before fork cannot be used in the child; start it with spawn");
}

bool ForkGuard::is_forked() const {
  const int owner = generation_;
  return owner != kUnused && owner != generation;
}

}  // namespace alnico::os

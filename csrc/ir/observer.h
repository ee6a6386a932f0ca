// Looking at the result of each operation that a caller runs eagerly, for debugging.
#pragma once

#include "ir/op.h"

namespace alnico {

// It sees the call as it was given, and not the parts of its decomposition.
using EagerObserver = void (*)(const Call&, const Values& results);

// For all threads. Null removes it.
void set_eager_observer(EagerObserver observer);
EagerObserver eager_observer();

}  // namespace alnico

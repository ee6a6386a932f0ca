// Errors that kernels meet. See faults.h for the host's side.
#pragma once

#include "prelude.cuh"

enum FaultKind : int64 { kNoFault, kBadIndex, kBadOffsets, kSingular };

struct Fault {
  int64 kind, value, limit;
};

// Only a stream's first fault is kept.
inline void report(Fault* fault, FaultKind kind, int64 value = 0, int64 limit = 0) {
  if (atomicCAS(reinterpret_cast<uint64*>(&fault->kind), kNoFault, kind) != kNoFault) return;
  fault->value = value;
  fault->limit = limit;
}

constexpr int64 kOutOfRange = -1;

// An index from the start of its axis, or kOutOfRange.
inline int64 wrapped(int64 index, int64 size) {
  if (index < -size || index >= size) return kOutOfRange;
  return index < 0 ? index + size : index;
}

// The same, and it reports one that is out of range.
inline int64 checked(int64 index, int64 size, Fault* fault) {
  const int64 position = wrapped(index, size);
  if (position == kOutOfRange) report(fault, kBadIndex, index, size);
  return position;
}

// Ends a call that can fail: moves the stream's fault, or its absence, to host memory.
inline void publish_fault(Fault* met, volatile Fault* published) {
  if (met->kind != kNoFault) {
    published->value = met->value;
    published->limit = met->limit;
    __threadfence_system();  // The host reads these once it sees the kind.
  }
  published->kind = met->kind;
  met->kind = kNoFault;
}

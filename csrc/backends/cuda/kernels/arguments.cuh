// What a kernel is launched with, as `KernelLaunch` lists it.
#pragma once

#include "geometry.cuh"

struct Fault;

template <int kOperandCount, int kWordCount>
struct KernelArguments {
  static constexpr int kOperands = kOperandCount, kWords = kWordCount;

  void* operands[kOperands];
  Fault* fault;
  int64 words[kWords], round;
};

// Those of several launches of one kernel, whose blocks follow each other in one grid.
template <class Arguments, int kInputs, int kMembers>
struct Batch {
  static constexpr int kOutputs = Arguments::kOperands - kInputs;

  void *inputs[kMembers][kInputs], *outputs[kMembers][kOutputs];
  Fault* fault;
  int64 words[kMembers][Arguments::kWords], end_blocks[kMembers], round;

  template <class Work>
  void run(Work work) const {
    int member = 0;
#pragma unroll
    for (int step = 1024; step > 0; step /= 2) {
      if (step < kMembers && member + step < kMembers &&
          end_blocks[member + step - 1] <= blockIdx.x)
        member += step;
    }
    Arguments given = {};
#pragma unroll
    for (int k = 0; k < Arguments::kOperands; ++k)
      given.operands[k] = k < kInputs ? inputs[member][k] : outputs[member][k - kInputs];
#pragma unroll
    for (int k = 0; k < Arguments::kWords; ++k) given.words[k] = words[member][k];
    const Count block = blockIdx.x - (member > 0 ? end_blocks[member - 1] : 0);
    work(given, block * Count(blockDim.x) + threadIdx.x);
  }
};

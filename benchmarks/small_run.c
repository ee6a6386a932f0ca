// Times one run of a one-operation graph into the caller's buffer, and counts its allocations.
// Prints the median nanoseconds, and the allocations per run, or -1 where they cannot be counted.
#include <alnico.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kLength = 16, kBlocks = 101, kRuns = 2000 };

static long allocations;

#ifdef __GLIBC__
// operator new comes through these too.
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t);
void* malloc(size_t bytes) { return ++allocations, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) { return ++allocations, __libc_calloc(count, bytes); }
void* aligned_alloc(size_t alignment, size_t bytes) {
  return ++allocations, __libc_memalign(alignment, bytes);
}
#endif

static void check(alnico_status status) {
  if (status == ALNICO_OK) return;
  fprintf(stderr, "%s\n", alnico_last_error());
  exit(EXIT_FAILURE);
}

static double nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

// The argument, if there is one, makes the length unknown.
int main(int argc, char** argv) {
  (void)argv;
  const int64_t length = kLength, declared = argc > 1 ? ALNICO_UNKNOWN : kLength;
  float memory[3][kLength];
  alnico_graph* graph;
  alnico_tensor *operands[2], *sum, *tensors[3];
  alnico_executable* executable;
  check(alnico_graph_create(&graph));
  for (int k = 0; k < 2; ++k) {
    check(alnico_placeholder(graph, NULL, ALNICO_FLOAT32, &declared, NULL, 1, &operands[k]));
  }
  check(alnico_apply(graph, "add", operands, 2, NULL, &sum, 1));
  check(alnico_compile(graph, operands, 2, &sum, NULL, 1, NULL, &executable));
  for (int k = 0; k < 3; ++k) {
    for (int i = 0; i < kLength; ++i) memory[k][i] = i << 2 * k;
    check(alnico_tensor_wrap(ALNICO_FLOAT32, &length, NULL, 1, memory[k], &tensors[k]));
  }
  check(alnico_run_into(executable, tensors, 2, tensors + 2, 1));
  for (int i = 0; i < kLength; ++i) {
    if (memory[2][i] != 5 * i) return EXIT_FAILURE;
  }

  double times[kBlocks];
  const long before = allocations;
  for (int block = 0; block < kBlocks; ++block) {
    const double start = nanoseconds();
    for (int i = 0; i < kRuns; ++i) check(alnico_run_into(executable, tensors, 2, tensors + 2, 1));
    times[block] = (nanoseconds() - start) / kRuns;
  }
  const double each = before == 0 ? -1 : (double)(allocations - before) / (kBlocks * kRuns);
  qsort(times, kBlocks, sizeof(double), ascending);
  printf("%.0f %g\n", times[kBlocks / 2], each);
  return EXIT_SUCCESS;
}

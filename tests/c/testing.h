// Checks that report where they failed, and go on.
#ifndef TESTING_H
#define TESTING_H

#include <stdio.h>
#include <string.h>

const char* alnico_last_error(void);

static int failures;

static inline void check(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s is false (last error: %s)\n", line, text, alnico_last_error());
  ++failures;
}

#define CHECK(condition) check((condition) != 0, #condition, __LINE__)
// The condition holds, and the thread's message then has these words.
#define REFUSES(condition, words) CHECK((condition) && strstr(alnico_last_error(), words))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

#endif

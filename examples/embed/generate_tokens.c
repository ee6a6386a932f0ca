// Continues a series of token ids with a language model that `alnico convert` wrote, always taking
// the likeliest token. It needs no Python.
#include <alnico.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "generate_tokens: %s\n", problem);
  exit(EXIT_FAILURE);
}

static void check(alnico_status status) { require(status == ALNICO_OK, alnico_last_error()); }

static int64_t read_count(const char* text) {
  char* end;
  const int64_t count = strtoll(text, &end, 10);
  require(end != text && *end == '\0' && count >= 0, "expected numbers of 0 or more");
  return count;
}

// Whether `token` is in a list of numbers with spaces between them.
static bool is_listed(int64_t token, const char* list) {
  for (char* end;; list = end) {
    const int64_t listed = strtoll(list, &end, 10);
    if (end == list) return false;
    if (listed == token) return true;
  }
}

// Puts tokens in the model's cache from position `start` on, and gives the likeliest next one.
static int64_t feed(const alnico_executable* model, int64_t* tokens, int64_t count, int64_t start) {
  alnico_tensor *inputs[2], *output;
  check(alnico_tensor_wrap(ALNICO_INT64, &count, NULL, 1, tokens, &inputs[0]));
  check(alnico_tensor_wrap(ALNICO_INT64, NULL, NULL, 0, &start, &inputs[1]));
  check(alnico_run(model, inputs, 2, &output, 1));

  alnico_spec spec;
  void* elements;
  check(alnico_tensor_spec(output, &spec));
  require(spec.dtype == ALNICO_FLOAT32 && spec.rank == 1, "the model does not give logits");
  check(alnico_tensor_data(output, &elements));
  const float* logits = elements;
  int64_t best = 0;
  for (int64_t token = 1; token < spec.shape[0]; ++token) {
    if (logits[token] > logits[best]) best = token;
  }
  alnico_tensor_release(output);
  alnico_tensor_release(inputs[1]);
  alnico_tensor_release(inputs[0]);
  return best;
}

int main(int argc, char** argv) {
  require(argc >= 4, "usage: generate_tokens MODEL.alnico MAX_TOKENS TOKEN...");
  const int64_t max_tokens = read_count(argv[2]);
  int64_t count = argc - 3;
  int64_t* tokens = malloc((size_t)count * sizeof *tokens);
  require(tokens != NULL, "out of memory");
  for (int64_t i = 0; i < count; ++i) tokens[i] = read_count(argv[3 + i]);

  alnico_options* options;
  alnico_executable* model;
  const char *context, *stop_tokens;
  check(alnico_options_create(&options));
  check(alnico_options_set_precision(options, "fast"));
  check(alnico_load(argv[1], options, &model));
  check(alnico_metadata(model, "context", &context, NULL));
  check(alnico_metadata(model, "stop_tokens", &stop_tokens, NULL));

  // The prompt goes in as a whole, and then each new token alone.
  for (int64_t made = 0, length = 0; made < max_tokens; ++made) {
    require(length + count <= read_count(context), "the context is full");
    tokens[0] = feed(model, tokens, count, length);
    length += count;
    count = 1;
    if (is_listed(tokens[0], stop_tokens)) break;
    printf("%" PRId64 "\n", tokens[0]);
    fflush(stdout);
  }

  alnico_executable_release(model);
  alnico_options_release(options);
  free(tokens);
  return EXIT_SUCCESS;
}

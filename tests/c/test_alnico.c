// alnico.h: tensors, graphs, files and asynchronous runs.
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "alnico.h"
#include "tensor_c.h"
#include "testing.h"

#define OK(call) CHECK((call) == ALNICO_OK)
#define FAILS(call, status, words) REFUSES((call) == ALNICO_ERROR_##status, words)
#define LIST(...) ((alnico_tensor*[]){__VA_ARGS__})
#define SHAPE(...) ((int64_t[]){__VA_ARGS__})
#define HOLDS(tensor, ...) \
  CHECK(holds(tensor, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__})))

// Handles that are released together at the end.
static alnico_tensor* kept[256];
static size_t kept_count;

static alnico_tensor** fresh(void) { return &kept[kept_count++]; }
static alnico_tensor* last(void) { return kept[kept_count - 1]; }

static alnico_tensor* wrap(float* memory, const int64_t* shape, size_t rank) {
  OK(alnico_tensor_wrap(ALNICO_FLOAT32, shape, NULL, rank, memory, fresh()));
  return last();
}

static alnico_tensor* integer(int64_t value) {
  OK(alnico_integer(value, fresh()));
  return last();
}

static alnico_tensor* apply(const char* name, alnico_tensor* a, alnico_tensor* b,
                            const alnico_attrs* attrs) {
  OK(alnico_apply(NULL, name, LIST(a, b), b ? 2 : 1, attrs, fresh(), 1));
  return last();
}

static alnico_tensor* input(alnico_graph* graph, const int64_t* shape, size_t rank) {
  OK(alnico_placeholder(graph, "x", ALNICO_FLOAT32, shape, NULL, rank, fresh()));
  return last();
}

static alnico_executable* compile(alnico_graph* graph, alnico_tensor* x, alnico_tensor* y) {
  alnico_executable* executable;
  OK(alnico_compile(graph, &x, 1, &y, NULL, 1, NULL, &executable));
  alnico_graph_release(graph);
  return executable;
}

static alnico_tensor* run(const alnico_executable* executable, alnico_tensor* x) {
  OK(alnico_run(executable, &x, 1, fresh(), 1));
  return last();
}

static bool holds(const alnico_tensor* tensor, const float* wanted, size_t bytes) {
  float got[64];
  return alnico_tensor_read(tensor, got, bytes) == ALNICO_OK && memcmp(got, wanted, bytes) == 0;
}

static alnico_graph* new_graph(void) {
  alnico_graph* graph;
  OK(alnico_graph_create(&graph));
  return graph;
}

// Doubles tensors of this rank and any shape.
static alnico_executable* doubler(size_t rank) {
  alnico_graph* graph = new_graph();
  alnico_tensor* x = input(graph, SHAPE(-1, -1, -1), rank);
  return compile(graph, x, apply("multiply", x, integer(2), NULL));
}

static void test_library(void) {
  CHECK(alnico_device_count() >= 1 && strcmp(alnico_device_name(0), "cpu") == 0);
  CHECK(!alnico_device_name(alnico_device_count()) && strchr(alnico_version(), '.'));
  FAILS(alnico_set_device("cuda:99"), RUNTIME, "not usable");
  FAILS(alnico_set_device("tpu"), VALUE, "unknown device");
  FAILS(alnico_set_threads(0), VALUE, "thread count");
  int threads = 0, found = 0;
  CHECK(!alnico_set_threads(2) && !alnico_get_threads(&threads) && threads == 2);
  for (size_t i = 0; i < alnico_operation_count(); ++i) {
    found += strcmp(alnico_operation_signature(i), "astype(1; dtype: dtype)") == 0;
  }
  CHECK(found == 1);
}

static void* read_message(void* result) {
  *(bool*)result = *alnico_last_error() == '\0';
  return NULL;
}

static void test_messages_belong_to_their_thread(void) {
  pthread_t thread;
  bool is_empty = false;
  FAILS(alnico_graph_create(NULL), VALUE, "alnico_graph_create: 'result' is NULL");
  pthread_create(&thread, NULL, read_message, &is_empty);
  pthread_join(thread, NULL);
  CHECK(is_empty);
}

static void test_tensors(void) {
  float memory[] = {1, 2, 3, 4, 5, 6};
  alnico_tensor *refused = wrap(memory, SHAPE(2, 3), 2), *x = refused;
  void* data;
  CHECK(!alnico_tensor_data(x, &data) && data == memory);
  OK(alnico_tensor_wrap(ALNICO_FLOAT32, SHAPE(3, 2), SHAPE(-1, 3), 2, memory + 2, fresh()));
  alnico_tensor* turned = last();
  HOLDS(turned, 3, 6, 2, 5, 1, 4);
  HOLDS(apply("matmul", x, turned, NULL), 10, 28, 28, 73);
  OK(alnico_tensor_write(turned, memory, sizeof(memory)));
  HOLDS(x, 5, 3, 1, 6, 4, 2);
  OK(alnico_tensor_create(ALNICO_FLOAT32, SHAPE(1, 1, 1, 1, 1, 1, 1, 2), 8, NULL, fresh()));
  HOLDS(last(), 0, 0);

  FAILS(alnico_tensor_data(turned, &data), VALUE, "row-major");
  FAILS(alnico_tensor_read(x, memory, 20), VALUE, "has 24 bytes, got 20");
  FAILS(alnico_tensor_write(x, NULL, 24), VALUE, "NULL");
  FAILS(alnico_tensor_create(99, NULL, 0, NULL, &refused), TYPE, "dtype");
  CHECK(refused == NULL);
  FAILS(alnico_tensor_create(ALNICO_INT8, SHAPE(-1), 1, NULL, &refused), VALUE, "negative");
  FAILS(alnico_tensor_create(ALNICO_INT8, SHAPE(1), 17, NULL, &refused), VALUE, "16");
  FAILS(alnico_tensor_create(ALNICO_INT8, SHAPE(INT64_MAX, 2), 2, NULL, &refused), VALUE,
        "overflows");
  FAILS(alnico_tensor_create(ALNICO_INT8, SHAPE(INT64_MAX / 2), 1, NULL, &refused), MEMORY,
        "allocate");
  FAILS(alnico_tensor_wrap(ALNICO_INT8, SHAPE(3), SHAPE(INT64_MAX), 1, memory, &refused), VALUE,
        "overflows");
  FAILS(alnico_tensor_wrap(ALNICO_INT8, SHAPE(2), SHAPE(INT64_MIN), 1, memory, &refused), VALUE,
        "overflows");
  FAILS(alnico_tensor_wrap(ALNICO_INT32, NULL, NULL, 0, (char*)memory + 1, &refused), VALUE,
        "aligned");
  FAILS(alnico_tensor_wrap(ALNICO_INT32, NULL, NULL, 0, NULL, &refused), VALUE, "NULL");
  FAILS(alnico_apply(NULL, "matmul", LIST(x, x), 2, NULL, &refused, 1), VALUE, "matmul");
  FAILS(alnico_apply(NULL, "frobnicate", &x, 1, NULL, &refused, 1), VALUE, "no operation");
  FAILS(alnico_apply(NULL, "add", LIST(x, NULL), 2, NULL, &refused, 1), VALUE, "item 1");
  FAILS(alnico_apply(NULL, "exp", &x, 1, NULL, LIST(NULL, NULL), 2), VALUE, "room for 2");
}

// No operation, given nothing or the wrong things, does worse than fail.
static void test_every_operation_survives(void) {
  alnico_tensor *x = wrap((float[]){1, 2, 3, 4}, SHAPE(2, 2), 2), *two = integer(2);
  for (size_t i = 0; i < alnico_operation_count() * 8; ++i) {
    char name[64];
    sscanf(alnico_operation_signature(i / 8), "%63[^(]", name);
    alnico_tensor *result, *operand = i & 4 ? x : two;
    const alnico_status status =
        alnico_apply(NULL, name, LIST(operand, operand, operand), i % 4, NULL, &result, 1);
    CHECK((status == ALNICO_OK) == (result != NULL));
    alnico_tensor_release(result);
  }
}

static void test_linear_algebra(void) {
  alnico_tensor* a = wrap((float[]){4, 2, 2, 5}, SHAPE(2, 2), 2);
  alnico_tensor* b = wrap((float[]){8, 12}, SHAPE(2, 1), 2);
  HOLDS(apply("solve", a, b, NULL), 1, 2);
  HOLDS(apply("cholesky", a, NULL, NULL), 2, 0, 1, 2);
  alnico_tensor* parts[2];
  OK(alnico_apply(NULL, "eigh", LIST(wrap((float[]){3, 0, 0, 1}, SHAPE(2, 2), 2)), 1, NULL, parts,
                  2));
  HOLDS(parts[0], 1, 3);
  HOLDS(parts[1], 0, 1, 1, 0);
  for (int i = 0; i < 2; ++i) alnico_tensor_release(parts[i]);
  alnico_tensor* negated = apply("negative", a, NULL, NULL);
  FAILS(alnico_apply(NULL, "cholesky", &negated, 1, NULL, fresh(), 1), VALUE, "positive definite");
}

static void test_graphs_with_unknown_sizes(void) {
  alnico_graph* graph = new_graph();
  alnico_attrs* attrs;
  OK(alnico_placeholder(graph, "rows", ALNICO_FLOAT32, SHAPE(ALNICO_UNKNOWN, 2),
                        (const char*[]){"n", NULL}, 2, fresh()));
  alnico_tensor* x = last();
  OK(alnico_size(x, 0, fresh()));
  alnico_tensor *n = last(), *two = integer(2);
  OK(alnico_size_combine(n, '*', two, fresh()));
  OK(alnico_attrs_create(&attrs));
  OK(alnico_attrs_set_sizes(attrs, "shape", LIST(last()), 1));
  alnico_tensor* y = apply("add", apply("reshape", x, NULL, attrs), n, NULL);
  FAILS(alnico_apply(graph, "exp", &x, 1, attrs, fresh(), 1), TYPE, "unexpected argument 'shape'");
  FAILS(alnico_tensor_read(y, NULL, 0), TYPE, "no elements");
  alnico_attrs_release(attrs);

  alnico_options* options;
  alnico_executable* executable;
  OK(alnico_options_create(&options));
  CHECK(!alnico_options_set_device(options, "cpu") && !alnico_options_set_threads(options, 1));
  CHECK(!alnico_options_set_precision(options, "fast") &&
        !alnico_options_set_profile(options, "efficiency"));
  FAILS(alnico_options_set_threads(options, -1), VALUE, "threads");
  FAILS(alnico_options_set_precision(options, "low"), VALUE, "precision");
  FAILS(alnico_options_set_optimization_level(options, 2), VALUE, "optimization_level");
  FAILS(alnico_compile(graph, NULL, 0, &y, NULL, 1, options, &executable), VALUE, "'rows'");
  OK(alnico_compile(graph, &x, 1, &y, (const char*[]){"flat"}, 1, options, &executable));
  alnico_options_release(options);
  alnico_graph_release(graph);

  const char* name;
  alnico_spec spec;
  CHECK(alnico_input_count(executable) == 1 && alnico_output_count(executable) == 1);
  CHECK(!alnico_output(executable, 0, &name, NULL) && strcmp(name, "flat") == 0);
  CHECK(!alnico_input(executable, 0, &name, &spec) && strcmp(name, "rows") == 0);
  CHECK(spec.dtype == ALNICO_FLOAT32 && spec.rank == 2 && spec.shape[0] == ALNICO_UNKNOWN);
  FAILS(alnico_input(executable, 1, &name, &spec), INDEX, "out of range");
  spec.shape[0] = 5;
  CHECK(!alnico_specialize(executable, &spec, 1, &spec, 1) && spec.rank == 1 &&
        spec.shape[0] == 10);
  float memory[] = {1, 2, 3, 4};
  HOLDS(run(executable, wrap(memory, SHAPE(2, 2), 2)), 3, 4, 5, 6);
  FAILS(alnico_run(executable, LIST(wrap(memory, SHAPE(1, 4), 2)), 1, fresh(), 1), VALUE, "'rows'");
  FAILS(alnico_run(executable, NULL, 0, fresh(), 1), TYPE, "missing input");
  alnico_executable_release(executable);
}

static void test_running_into_buffers(void) {
  alnico_executable* executable = doubler(1);
  float memory[] = {1, 2, 3, 0, 0, 0};
  alnico_tensor *x = wrap(memory, SHAPE(3), 1), *all = wrap(memory, SHAPE(6), 1);
  OK(alnico_run_into(executable, &x, 1, LIST(wrap(memory + 3, SHAPE(3), 1)), 1));
  HOLDS(all, 1, 2, 3, 2, 4, 6);
  OK(alnico_run_into(executable, &x, 1, LIST(wrap(memory + 1, SHAPE(3), 1)), 1));
  HOLDS(all, 1, 2, 4, 6, 4, 6);
  OK(alnico_run_into(executable, &all, 1, &all, 1));
  HOLDS(all, 2, 4, 8, 12, 8, 12);
  FAILS(alnico_run_into(executable, &x, 1, &all, 1), VALUE, "shape (3,), got (6,)");
  FAILS(alnico_run_into(executable, &x, 1, NULL, 1), VALUE, "'outputs' is NULL");
  FAILS(alnico_run_into(NULL, &x, 1, &x, 1), VALUE, "'executable' is NULL");
  alnico_executable_release(executable);
}

static void test_mnn_tensors_as_inputs_and_outputs(void) {
  const struct halide_type_t type = {halide_type_float, 32, 1};
  alnico_executable* executable = doubler(3);
  Tensor* plain = Tensor_createWith((int[]){1, 2, 3}, 3, type, (float[]){1, 2, 3, 4, 5, 6}, CAFFE);
  for (int i = 0; i < 18; ++i) {
    Tensor *x = Tensor_createFromTensor(plain, i % 3, 1),
           *y = Tensor_createFromTensor(plain, i / 3 % 3, 1);
    alnico_tensor *in = alnico_tensor_from_mnn(x, i / 9), *out = alnico_tensor_from_mnn(y, i / 9);
    CHECK(Tensor_copyFromHostTensor(x, plain));
    Tensor_destroy(x);
    OK(alnico_run_into(executable, &in, 1, &out, 1));
    if (i / 9 == TENSORFLOW) HOLDS(out, 2, 8, 4, 10, 6, 12);
    CHECK(!memcmp(Tensor_map(y, MAP_TENSOR_READ, CAFFE), (float[]){2, 4, 6, 8, 10, 12}, 24));
    alnico_tensor_release(in);
    alnico_tensor_release(out);
    Tensor_destroy(y);
  }
  REFUSES(!alnico_tensor_from_mnn(plain, CAFFE_C4), "axes");
  Tensor_destroy(plain);
  alnico_executable_release(executable);
}

// One step of gradient descent on sum(w * w * x), saved and resumed.
static void test_training_and_files(void) {
  alnico_graph* graph = new_graph();
  alnico_tensor *x = input(graph, SHAPE(2), 1), *given = wrap((float[]){0.25, 1}, SHAPE(2), 1);
  alnico_tensor* initial = wrap((float[]){8, 3}, SHAPE(2), 1);
  OK(alnico_variable("w", initial, fresh()));
  alnico_tensor *w = last(), *loss = apply("multiply", apply("multiply", w, x, NULL), w, NULL);
  OK(alnico_gradients(loss, &w, 1, fresh()));
  alnico_tensor* next = apply("subtract", w, last(), NULL);
  FAILS(alnico_assign(graph, x, next, fresh()), TYPE, "expected a variable");
  OK(alnico_assign(graph, w, next, fresh()));
  alnico_executable *step = compile(graph, x, last()), *loaded;
  HOLDS(run(step, given), 4, -3);
  FAILS(alnico_run_into(step, &given, 1, LIST(wrap((float[]){0}, NULL, 0)), 1), VALUE, "shape");
  HOLDS(w, 4, -3);

  char path[] = "model-XXXXXX", bytes[4096];
  const int file = mkstemp(path);
  const char* name;
  OK(alnico_save(step, path, false));
  CHECK(lseek(file, 0, SEEK_END) == 0 && close(file) == 0);  // It was replaced, not written to.
  OK(alnico_load(path, NULL, &loaded));
  CHECK(alnico_variable_count(loaded) == 1 && !alnico_variable_at(loaded, 0, &name, fresh()));
  CHECK(strcmp(name, "w") == 0 && !alnico_tensor_write(last(), (float[]){4, 1}, 8));
  HOLDS(run(loaded, given), 2, -1);
  alnico_executable_release(loaded);

  OK(alnico_save(step, path, true));
  FILE* stream = fopen(path, "rb");
  const size_t size = fread(bytes, 1, sizeof(bytes), stream);
  CHECK(fclose(stream) == 0 && unlink(path) == 0);
  FAILS(alnico_load(path, NULL, &loaded), IO, "No such file");
  for (size_t cut = 0; cut < size; ++cut)
    FAILS(alnico_load_memory(bytes, cut, NULL, &loaded), VALUE, "cannot load");
  OK(alnico_load_memory(bytes, size, NULL, &loaded));
  memset(bytes, 0, size);
  CHECK(alnico_variable_count(loaded) == 0);
  for (int i = 0; i < 2; ++i) HOLDS(run(loaded, given), 2, 3);
  alnico_executable_release(loaded);
  alnico_executable_release(step);
}

static void test_metadata(void) {
  const char header[] =
      "{\"__metadata__\":{\"format\":\"alnico\",\"version\":\"1\",\"graph\":\"{"
      "\\\"sizes\\\":[],\\\"variables\\\":[],\\\"assigned\\\":[],\\\"output_names\\\":[],"
      "\\\"main\\\":{\\\"inputs\\\":[],\\\"nodes\\\":[],\\\"outputs\\\":[]},"
      "\\\"metadata\\\":{\\\"labels\\\":\\\"cat,dog\\\"}}\"}}";
  const uint64_t length = strlen(header);
  char file[sizeof(length) + sizeof(header)];
  memcpy(file, &length, sizeof(length));
  memcpy(file + sizeof(length), header, length);
  alnico_executable* loaded;
  const char *key, *value;
  size_t bytes;
  OK(alnico_load_memory(file, sizeof(length) + length, NULL, &loaded));
  CHECK(alnico_metadata_count(loaded) == 1 && !alnico_metadata_key(loaded, 0, &key));
  OK(alnico_metadata(loaded, key, &value, &bytes));
  CHECK(strcmp(key, "labels") == 0 && strcmp(value, "cat,dog") == 0 && bytes == 7);
  FAILS(alnico_metadata_key(loaded, 1, &key), INDEX, "out of range");
  FAILS(alnico_metadata(loaded, "author", &value, NULL), VALUE, "no key 'author'");
  alnico_executable_release(loaded);
}

static alnico_status below_100(void* context, alnico_tensor* const* state,
                               alnico_tensor** results) {
  (void)context;
  return alnico_apply(NULL, "less", LIST(state[0], integer(100)), 2, NULL, results, 1);
}

static alnico_status times_outer(void* outer, alnico_tensor* const* state,
                                 alnico_tensor** results) {
  return alnico_apply(NULL, "multiply", LIST(state[0], outer), 2, NULL, results, 1);
}

static alnico_status plus_outer(void* outer, alnico_tensor* const* arguments,
                                alnico_tensor** results) {
  return alnico_apply(NULL, "add", LIST(arguments[1], outer), 2, NULL, results, 1);
}

static alnico_status same(void* outer, alnico_tensor* const* none, alnico_tensor** results) {
  (void)none;
  return alnico_tensor_share(outer, results);
}

static alnico_status negated(void* outer, alnico_tensor* const* none, alnico_tensor** results) {
  (void)none;
  return alnico_apply(NULL, "negative", LIST(outer), 1, NULL, results, 1);
}

// Multiplies x by itself until it is 100 or more, adds x three times, and negates it if x < 4.
static alnico_executable* looper(void) {
  alnico_graph* graph = new_graph();
  alnico_tensor *x = input(graph, NULL, 0), *power, *small = apply("less", x, integer(4), NULL);
  alnico_tensor *zero = integer(0), *three = integer(3);
  FAILS(alnico_while(graph, below_100, times_outer, NULL, &x, 1, fresh()), VALUE, "a body failed");
  FAILS(alnico_while(graph, below_100, NULL, x, &x, 1, fresh()), VALUE, "NULL");
  OK(alnico_while(graph, below_100, times_outer, x, &x, 1, &power));
  OK(alnico_for(graph, zero, three, plus_outer, x, &power, 1, fresh()));
  alnico_tensor* sum = last();
  OK(alnico_cond(graph, small, negated, same, sum, fresh(), 1));
  alnico_tensor_release(power);
  return compile(graph, x, last());
}

static void test_control_flow(void) {
  alnico_executable* executable = looper();
  HOLDS(run(executable, wrap((float[]){3}, NULL, 0)), -252);
  HOLDS(run(executable, wrap((float[]){5}, NULL, 0)), 140);
  alnico_executable_release(executable);
}

typedef struct {
  int count;
  alnico_status statuses[2];
  bool has_outputs[2];
  char message[200];
} Heard;

static void hear(void* context, alnico_job* job, alnico_status status) {
  Heard* heard = context;
  alnico_tensor* output;
  if (status != ALNICO_OK)
    snprintf(heard->message, sizeof(heard->message), "%s", alnico_last_error());
  heard->statuses[heard->count] = status;
  heard->has_outputs[heard->count++] = alnico_job_outputs(job, &output, 1) == ALNICO_OK;
  alnico_tensor_release(output);
}

// Awaits `value` of the event, and signals the one after it.
static alnico_job* start(alnico_executable* executable, alnico_tensor* x, alnico_tensor** out,
                         alnico_event* event, int value, bool borrow, Heard* heard) {
  alnico_schedule* schedule;
  alnico_job* job;
  OK(alnico_schedule_create(&schedule));
  CHECK(!alnico_schedule_on_scheduled(schedule, hear, heard) &&
        !alnico_schedule_on_completed(schedule, hear, heard));
  CHECK(!alnico_schedule_wait(schedule, event, value) &&
        !alnico_schedule_signal(schedule, event, value + 1));
  OK(alnico_schedule_set_borrow(schedule, borrow));
  OK(alnico_run_async(executable, &x, 1, out, 1, schedule, &job));
  alnico_schedule_release(schedule);
  return job;
}

static void test_events_order_runs(void) {
  alnico_executable* executable = doubler(1);
  alnico_event* event;
  Heard heard[3] = {0};
  float first[] = {1, 2}, middle[2];
  alnico_tensor* between = wrap(middle, SHAPE(2), 1);
  OK(alnico_event_create(&event));
  alnico_job* jobs[] = {
      start(executable, between, NULL, event, 3, true, &heard[0]),
      start(executable, wrap(first, NULL, 0), NULL, event, 2, false, &heard[1]),
      start(executable, wrap(first, SHAPE(2), 1), &between, event, 1, false, &heard[2])};
  alnico_executable_release(executable);
  first[0] = NAN;
  FAILS(alnico_job_wait(jobs[2], 0.01), TIMEOUT, "time");
  FAILS(alnico_event_wait(event, 1, NAN), VALUE, "seconds");
  CHECK(!alnico_event_signal(event, 1) && !alnico_job_wait(jobs[0], ALNICO_FOREVER));
  OK(alnico_job_outputs(jobs[0], fresh(), 1));
  HOLDS(last(), 4, 8);
  CHECK(heard[0].count == 2 && !heard[0].statuses[1] && !heard[0].has_outputs[0] &&
        heard[0].has_outputs[1]);
  FAILS(alnico_job_wait(jobs[1], ALNICO_FOREVER), VALUE, "input 'x'");
  CHECK(heard[1].statuses[1] == ALNICO_ERROR_VALUE && strstr(heard[1].message, "input 'x'"));
  uint64_t value;
  CHECK(!alnico_event_signal(event, 2) && !alnico_event_value(event, &value) && value == 4);
  for (int i = 0; i < 3; ++i) alnico_job_release(jobs[i]);
  alnico_event_release(event);
}

static void test_cancelling_and_leaving_work_behind(void) {
  alnico_executable* executable = looper();
  alnico_tensor* endless = wrap((float[]){1}, NULL, 0);
  alnico_event* event;
  Heard heard[2] = {0};
  OK(alnico_event_create(&event));
  alnico_job* running = start(executable, endless, NULL, event, 0, false, &heard[0]);
  alnico_job* waiting = start(executable, endless, NULL, event, 7, false, &heard[1]);
  FAILS(alnico_job_wait(running, 0.05), TIMEOUT, "time");
  CHECK(!alnico_job_cancel(waiting) && !alnico_job_cancel(running) &&
        !alnico_event_wait(event, 8, 0));
  FAILS(alnico_job_wait(running, ALNICO_FOREVER), CANCELLED, "cancelled");
  CHECK(heard[0].count == 2 && heard[1].count == 2 &&
        heard[1].statuses[0] == ALNICO_ERROR_CANCELLED);
  alnico_job_release(running);
  alnico_job_release(waiting);
  alnico_event_release(event);
  OK(alnico_run_async(executable, &endless, 1, NULL, 0, NULL, NULL));  // Still running at exit.
  alnico_executable_release(executable);
}

static void test_compiling_asynchronously(void) {
  alnico_graph* graph = new_graph();
  alnico_tensor *x = input(graph, NULL, 0), *y = apply("negative", x, NULL, NULL);
  alnico_job* job;
  alnico_executable* executable = NULL;
  OK(alnico_compile_async(graph, &x, 1, &y, NULL, 1, NULL, NULL, &job));
  alnico_graph_release(graph);
  CHECK(!alnico_job_wait(job, ALNICO_FOREVER) && !alnico_job_executable(job, &executable));
  alnico_job_release(job);
  HOLDS(run(executable, wrap((float[]){2}, NULL, 0)), -2);
  alnico_executable_release(executable);
}

static void test_read_only_storage(void) {
  alnico_attrs* attrs;
  void* data;
  const void* elements;
  alnico_tensor* initial = wrap((float[]){1, 2}, SHAPE(2), 1);
  OK(alnico_variable("v", initial, fresh()));
  CHECK(!alnico_attrs_create(&attrs) && !alnico_attrs_set_ints(attrs, "shape", SHAPE(2, 1), 2));
  alnico_tensor* snapshot = apply("reshape", last(), NULL, attrs);
  alnico_attrs_release(attrs);
  FAILS(alnico_tensor_data(snapshot, &data), VALUE, "read-only");
  CHECK(!alnico_tensor_const_data(snapshot, &elements) && ((const float*)elements)[1] == 2);
}

static void test_outputs_in_place_of_inputs(void) {
  alnico_executable* executable = doubler(1);
  alnico_tensor** state = fresh();
  float memory[] = {1, 2};
  *state = wrap(memory, SHAPE(2), 1);  // Each handle that `state` gives up is kept elsewhere.
  OK(alnico_run(executable, state, 1, state, 1));
  *fresh() = *state;
  FAILS(alnico_apply(NULL, "add", state, 1, NULL, state, 1), TYPE, "add");
  CHECK(*state == last());
  OK(alnico_apply(NULL, "negative", state, 1, NULL, state, 1));
  HOLDS(*state, -2, -4);
  alnico_executable_release(executable);
}

int main(void) {
  test_library();
  test_messages_belong_to_their_thread();
  test_tensors();
  test_read_only_storage();
  test_outputs_in_place_of_inputs();
  test_every_operation_survives();
  test_linear_algebra();
  test_graphs_with_unknown_sizes();
  test_running_into_buffers();
  test_mnn_tensors_as_inputs_and_outputs();
  test_training_and_files();
  test_metadata();
  test_control_flow();
  test_events_order_runs();
  test_compiling_asynchronously();
  test_cancelling_and_leaving_work_behind();
  for (size_t i = 0; i < kept_count; ++i) alnico_tensor_release(kept[i]);
  return failures != 0;
}

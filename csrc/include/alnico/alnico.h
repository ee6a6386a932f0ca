// alnico's C API: tensors, graphs and executables. Valid C99 and C++.
//
//   alnico_executable *model;
//   alnico_tensor *image, *scores;
//   const int64_t shape[] = {1, 1, 8, 8};
//   if (alnico_load("model.alnico", NULL, &model) ||
//       alnico_tensor_wrap(ALNICO_FLOAT32, shape, NULL, 4, pixels, &image) ||
//       alnico_run(model, &image, 1, &scores, 1)) {
//     fprintf(stderr, "%s\n", alnico_last_error());
//   }
//
// Errors. A call that fails returns a status other than ALNICO_OK, sets the thread's message, and
// leaves NULL in the handles that it would have returned. Nothing throws or aborts.
//
// Ownership. Every handle that a call stores through a pointer is new, and the caller releases it
// with the release function of its type, which ignores NULL. Handles and arrays passed in stay the
// caller's, and may be released as soon as the call returns: whatever needs an object keeps it
// alive. The few exceptions say so.
//
// Threads. Any number of threads may use an executable, an event or a job, and read a tensor. A
// graph with its tensors, and attributes or options being set, belong to one thread at a time.
#ifndef ALNICO_H
#define ALNICO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ALNICO_MAX_RANK 16
#define ALNICO_UNKNOWN (-1)  // A size that is known only when an executable runs.
#define ALNICO_FOREVER (-1.0)

typedef int alnico_status;
enum {
  ALNICO_OK,
  ALNICO_ERROR_VALUE,  // Also a NULL argument, and a corrupt or newer file.
  ALNICO_ERROR_TYPE,
  ALNICO_ERROR_INDEX,
  ALNICO_ERROR_OVERFLOW,
  ALNICO_ERROR_MEMORY,
  ALNICO_ERROR_IO,
  ALNICO_ERROR_UNSUPPORTED,
  ALNICO_ERROR_RUNTIME,  // Also a device that is not usable.
  ALNICO_ERROR_CANCELLED,
  ALNICO_ERROR_TIMEOUT
};

typedef int alnico_dtype;
enum {
  ALNICO_BOOL,  // One byte, 0 or 1.
  ALNICO_INT8,
  ALNICO_INT16,
  ALNICO_INT32,
  ALNICO_INT64,
  ALNICO_UINT8,
  ALNICO_UINT16,
  ALNICO_UINT32,
  ALNICO_UINT64,
  ALNICO_FLOAT16,
  ALNICO_BFLOAT16,
  ALNICO_FLOAT32,
  ALNICO_FLOAT64,
  ALNICO_COMPLEX64,
  ALNICO_COMPLEX128
};

// A type and a shape, whose sizes may be ALNICO_UNKNOWN.
typedef struct alnico_spec {
  alnico_dtype dtype;
  size_t rank;
  int64_t shape[ALNICO_MAX_RANK];
} alnico_spec;

// Elements in memory, a value of a graph, a variable, or a number.
typedef struct alnico_tensor alnico_tensor;
typedef struct alnico_attrs alnico_attrs;
typedef struct alnico_graph alnico_graph;
typedef struct alnico_options alnico_options;
typedef struct alnico_executable alnico_executable;
typedef struct alnico_event alnico_event;
typedef struct alnico_schedule alnico_schedule;
typedef struct alnico_job alnico_job;

// The library
// -----------

// Why this thread's last failed call failed, until the next one does. It is empty if none has.
const char* alnico_last_error(void);
// As in "0.1.0". The text is static.
const char* alnico_version(void);

// The usable devices, such as "cpu". The names are static, and NULL past the end.
size_t alnico_device_count(void);
const char* alnico_device_name(size_t index);
// Sets where this thread's new tensors, graphs and executables go. At first that is "cpu".
alnico_status alnico_set_device(const char* device);
// Waits for a device's work, and gives any error that it met. Reading a result does so too.
alnico_status alnico_synchronize(const char* device);

// The CPU threads of the whole process. Results do not depend on them.
alnico_status alnico_set_threads(int count);
alnico_status alnico_get_threads(int* count);
// Limits the unused memory that is kept for later runs, or returns it all to the system.
alnico_status alnico_set_cache_limit(int64_t bytes);
void alnico_trim_cache(void);

// Tensors
// -------

// A copy of row-major `elements`, or zeros if that is NULL, on the thread's device.
alnico_status alnico_tensor_create(alnico_dtype dtype, const int64_t* shape, size_t rank,
                                   const void* elements, alnico_tensor** result);
// A view of the caller's host memory, which must outlive the tensor and any views of it. `strides`
// count elements, and NULL means row-major. `first` is the element at index zero.
alnico_status alnico_tensor_wrap(alnico_dtype dtype, const int64_t* shape, const int64_t* strides,
                                 size_t rank, void* first, alnico_tensor** result);
// Numbers without a type of their own: they take that of the tensor they meet.
alnico_status alnico_integer(int64_t value, alnico_tensor** result);
alnico_status alnico_real(double value, alnico_tensor** result);
// Another handle to the same tensor.
alnico_status alnico_tensor_share(const alnico_tensor* tensor, alnico_tensor** result);
void alnico_tensor_release(alnico_tensor* tensor);

alnico_status alnico_tensor_spec(const alnico_tensor* tensor, alnico_spec* spec);
// The address of row-major host elements, valid while the tensor is. Fails for any other tensor,
// and for a read-only one, such as a view of a variable.
alnico_status alnico_tensor_data(const alnico_tensor* tensor, void** data);
// The same for reading, which a read-only tensor allows too.
alnico_status alnico_tensor_const_data(const alnico_tensor* tensor, const void** data);
// Copy all elements, in row-major order, to or from host memory of exactly their size. They work
// for any strides and device, and for variables.
alnico_status alnico_tensor_read(const alnico_tensor* tensor, void* elements, size_t bytes);
alnico_status alnico_tensor_write(alnico_tensor* tensor, const void* elements, size_t bytes);

// Operations
// ----------

// An operation's name, operands and attributes, as in "sum(1; axes: ints = None, ...)", in order of
// name. The text is static, and NULL past the end.
size_t alnico_operation_count(void);
const char* alnico_operation_signature(size_t index);

// The settings of an operation that are not tensors. Setting a name again replaces its value.
alnico_status alnico_attrs_create(alnico_attrs** result);
alnico_status alnico_attrs_set_bool(alnico_attrs* attrs, const char* name, bool value);
alnico_status alnico_attrs_set_int(alnico_attrs* attrs, const char* name, int64_t value);
alnico_status alnico_attrs_set_ints(alnico_attrs* attrs, const char* name, const int64_t* values,
                                    size_t count);
alnico_status alnico_attrs_set_real(alnico_attrs* attrs, const char* name, double value);
alnico_status alnico_attrs_set_text(alnico_attrs* attrs, const char* name, const char* value);
alnico_status alnico_attrs_set_dtype(alnico_attrs* attrs, const char* name, alnico_dtype value);
alnico_status alnico_attrs_set_tensor(alnico_attrs* attrs, const char* name,
                                      const alnico_tensor* value);
// An int or ints from numbers that may be unknown: those of alnico_size and alnico_integer.
alnico_status alnico_attrs_set_sizes(alnico_attrs* attrs, const char* name,
                                     alnico_tensor* const* sizes, size_t count);
void alnico_attrs_release(alnico_attrs* attrs);

// The size of an axis, which may be unknown and may count from the end, as a number.
alnico_status alnico_size(const alnico_tensor* tensor, int axis, alnico_tensor** result);
// Combines two such numbers by '+', '-', '*', '/' or '%'. Division rounds down.
alnico_status alnico_size_combine(const alnico_tensor* a, char symbol, const alnico_tensor* b,
                                  alnico_tensor** result);

// Applies an operation, which must have `result_count` results. It joins the graph of its operands.
// If they are in none it runs at once, unless `graph` is given and no operand holds elements, or
// one is a variable. `graph` and `attrs` may be NULL.
alnico_status alnico_apply(alnico_graph* graph, const char* operation,
                           alnico_tensor* const* operands, size_t operand_count,
                           const alnico_attrs* attrs, alnico_tensor** results, size_t result_count);

// Graphs
// ------

alnico_status alnico_graph_create(alnico_graph** result);
void alnico_graph_release(alnico_graph* graph);

// An input. `size_names`, and any of its entries, may be NULL. It names the sizes that are
// ALNICO_UNKNOWN, and those of equal names must match. `name` may be NULL.
alnico_status alnico_placeholder(alnico_graph* graph, const char* name, alnico_dtype dtype,
                                 const int64_t* shape, const char* const* size_names, size_t rank,
                                 alnico_tensor** result);
// A value of the graph that holds a copy of `value`.
alnico_status alnico_constant(alnico_graph* graph, const alnico_tensor* value,
                              alnico_tensor** result);

// State that lasts from run to run. It starts as a copy of `initial`.
alnico_status alnico_variable(const char* name, const alnico_tensor* initial,
                              alnico_tensor** result);
// An assignment, which a run makes if it is among the outputs or they depend on it. Reads in that
// run see the old value.
alnico_status alnico_assign(alnico_graph* graph, const alnico_tensor* variable,
                            const alnico_tensor* value, alnico_tensor** result);

// The gradient of the sum of `output` with respect to each of `inputs`, which may be variables.
alnico_status alnico_gradients(const alnico_tensor* output, alnico_tensor* const* inputs,
                               size_t count, alnico_tensor** results);

// Builds the body of a branch or loop, with alnico_apply. It borrows `arguments`, may use any
// tensor from outside, and stores new handles in `results`, which alnico releases even if it fails.
typedef alnico_status (*alnico_body)(void* context, alnico_tensor* const* arguments,
                                     alnico_tensor** results);

// The results of one of two bodies, which take no arguments.
alnico_status alnico_cond(alnico_graph* graph, const alnico_tensor* condition, alnico_body if_true,
                          alnico_body if_false, void* context, alnico_tensor** results,
                          size_t count);
// Replaces the state with the results of `body` while `condition`, which gives one bool, holds.
// Both take the state, whose types stay as they are.
alnico_status alnico_while(alnico_graph* graph, alnico_body condition, alnico_body body,
                           void* context, alnico_tensor* const* state, size_t count,
                           alnico_tensor** results);
// The same for each index from `start` up to `stop`. `body` takes the index and then the state.
alnico_status alnico_for(alnico_graph* graph, const alnico_tensor* start, const alnico_tensor* stop,
                         alnico_body body, void* context, alnico_tensor* const* state, size_t count,
                         alnico_tensor** results);

// Compiling, saving and loading
// -----------------------------

// Wherever options are taken, NULL means the defaults, which are named first here.
alnico_status alnico_options_create(alnico_options** result);
// The thread's device.
alnico_status alnico_options_set_device(alnico_options* options, const char* device);
// 0, to follow alnico_set_threads; or the CPU threads of this executable.
alnico_status alnico_options_set_threads(alnico_options* options, int count);
// "exact"; "fast", which lets a device multiply at lower precision; or "float16" or "bfloat16", in
// which float32 products then run.
alnico_status alnico_options_set_precision(alnico_options* options, const char* precision);
// 1; or 0, which rewrites nothing.
alnico_status alnico_options_set_optimization_level(alnico_options* options, int level);
// "performance"; or "efficiency", with which idle CPU threads sleep at once.
alnico_status alnico_options_set_profile(alnico_options* options, const char* profile);
// false; or true, to log each specialisation to standard error.
alnico_status alnico_options_set_verbose(alnico_options* options, bool verbose);
// false; or true, for alnico_load to map the file. It must then not be changed in place.
alnico_status alnico_options_set_mmap(alnico_options* options, bool mmap);
void alnico_options_release(alnico_options* options);

// Compiles the part of a graph between `inputs` and `outputs`. `output_names` may be NULL.
alnico_status alnico_compile(alnico_graph* graph, alnico_tensor* const* inputs, size_t input_count,
                             alnico_tensor* const* outputs, const char* const* output_names,
                             size_t output_count, const alnico_options* options,
                             alnico_executable** result);
// Replaces the file atomically. With `freeze`, variables are saved as constants.
alnico_status alnico_save(const alnico_executable* executable, const char* path, bool freeze);
// The executable owns its weights, so the file or the memory may then change.
alnico_status alnico_load(const char* path, const alnico_options* options,
                          alnico_executable** result);
alnico_status alnico_load_memory(const void* data, size_t bytes, const alnico_options* options,
                                 alnico_executable** result);
void alnico_executable_release(alnico_executable* executable);

// Each count is 0 for NULL. `name` and `spec` may be NULL, and a name is valid while the executable
// is. Read and write a variable with alnico_tensor_read and alnico_tensor_write.
size_t alnico_input_count(const alnico_executable* executable);
size_t alnico_output_count(const alnico_executable* executable);
size_t alnico_variable_count(const alnico_executable* executable);
alnico_status alnico_input(const alnico_executable* executable, size_t index, const char** name,
                           alnico_spec* spec);
alnico_status alnico_output(const alnico_executable* executable, size_t index, const char** name,
                            alnico_spec* spec);
alnico_status alnico_variable_at(const alnico_executable* executable, size_t index,
                                 const char** name, alnico_tensor** result);

// The text that was saved with the model, in UTF-8, which is valid while the executable is. Keys
// are sorted, and asking for one that is absent is an error. `bytes`, the value's length, may be
// NULL.
size_t alnico_metadata_count(const alnico_executable* executable);
alnico_status alnico_metadata_key(const alnico_executable* executable, size_t index,
                                  const char** key);
alnico_status alnico_metadata(const alnico_executable* executable, const char* key,
                              const char** value, size_t* bytes);

// Plans ahead for inputs of these shapes, and describes the outputs that they give.
alnico_status alnico_specialize(const alnico_executable* executable, const alnico_spec* inputs,
                                size_t input_count, alnico_spec* outputs, size_t output_count);

// Running
// -------

// Gives new row-major tensors. If an input is a value of a graph, the executable joins that graph.
// Here and in the functions that build graphs, `outputs` may be the array of inputs. Success then
// replaces its handles without releasing them, and failure leaves them.
alnico_status alnico_run(const alnico_executable* executable, alnico_tensor* const* inputs,
                         size_t input_count, alnico_tensor** outputs, size_t output_count);
// Writes over `outputs`, which have the results' types and shapes, and may overlap the inputs.
// After a failure their contents are unspecified.
alnico_status alnico_run_into(const alnico_executable* executable, alnico_tensor* const* inputs,
                              size_t input_count, alnico_tensor* const* outputs,
                              size_t output_count);

// Asynchronous work
// -----------------

// A counter that starts at 0 and never decreases.
alnico_status alnico_event_create(alnico_event** result);
alnico_status alnico_event_value(const alnico_event* event, uint64_t* value);
alnico_status alnico_event_signal(alnico_event* event, uint64_t value);
// Gives ALNICO_ERROR_TIMEOUT if `value` is not reached within `seconds`, or ALNICO_FOREVER.
alnico_status alnico_event_wait(const alnico_event* event, uint64_t value, double seconds);
void alnico_event_release(alnico_event* event);

// Is called on one of alnico's threads, or on the one that cancels. It borrows `job`. After a
// failure, alnico_last_error has the message. It must not wait for a later run of its executable.
typedef void (*alnico_handler)(void* context, alnico_job* job, alnico_status status);

// When a job starts, and who hears of it. A job copies its schedule, which may be NULL.
alnico_status alnico_schedule_create(alnico_schedule** result);
// Each handler is called exactly once, whatever happens: as the job starts, and as it ends.
alnico_status alnico_schedule_on_scheduled(alnico_schedule* schedule, alnico_handler handler,
                                           void* context);
alnico_status alnico_schedule_on_completed(alnico_schedule* schedule, alnico_handler handler,
                                           void* context);
// The job starts once each awaited event has its value, and signals as it ends, even if it fails.
alnico_status alnico_schedule_wait(alnico_schedule* schedule, alnico_event* event, uint64_t value);
alnico_status alnico_schedule_signal(alnico_schedule* schedule, alnico_event* event,
                                     uint64_t value);
// With `borrow`, inputs are read when the job runs. Without, they are copied when it is submitted.
alnico_status alnico_schedule_set_borrow(alnico_schedule* schedule, bool borrow);
void alnico_schedule_release(alnico_schedule* schedule);

// These return at once unless the queue is full, and `job` may be NULL. If one fails, no handler is
// called and no event is signalled. The runs of one executable start in order, one at a time.
// `outputs` is NULL, for new tensors, or as in alnico_run_into.
alnico_status alnico_run_async(const alnico_executable* executable, alnico_tensor* const* inputs,
                               size_t input_count, alnico_tensor* const* outputs,
                               size_t output_count, const alnico_schedule* schedule,
                               alnico_job** job);
alnico_status alnico_compile_async(alnico_graph* graph, alnico_tensor* const* inputs,
                                   size_t input_count, alnico_tensor* const* outputs,
                                   const char* const* output_names, size_t output_count,
                                   const alnico_options* options, const alnico_schedule* schedule,
                                   alnico_job** job);

// Waits for the job and its handlers, and gives its status, or ALNICO_ERROR_TIMEOUT.
alnico_status alnico_job_wait(const alnico_job* job, double seconds);
// Stops the job before its next step. It then ends with ALNICO_ERROR_CANCELLED.
alnico_status alnico_job_cancel(alnico_job* job);
// What a job made, in its completion handler or after a successful wait.
alnico_status alnico_job_outputs(const alnico_job* job, alnico_tensor** outputs, size_t count);
alnico_status alnico_job_executable(const alnico_job* job, alnico_executable** result);
// The job itself goes on. Those that are left when the process exits are cancelled.
void alnico_job_release(alnico_job* job);

// Metal
// -----

// A view of an id<MTLBuffer> in shared mode, which it retains. The first element lies `offset`
// bytes in, and each run along the last axis `row_bytes` after the one before, or if 0, right
// after.
alnico_status alnico_metal_wrap(alnico_dtype dtype, const int64_t* shape, size_t rank, void* buffer,
                                size_t offset, size_t row_bytes, alnico_tensor** result);
// The id<MTLBuffer> of a row-major tensor, which keeps it, and the bytes before its first element.
// Work on it may be pending.
alnico_status alnico_metal_buffer(const alnico_tensor* tensor, void** buffer, size_t* offset);
// These order alnico's queue against another through an id<MTLSharedEvent>, and return at once. All
// later work waits until the event reaches `value`, or it is set to `value` after all earlier work.
alnico_status alnico_metal_wait(void* event, uint64_t value);
alnico_status alnico_metal_signal(void* event, uint64_t value);

// Writes an .mpsgraphpackage for inputs of these shapes. `platform` is "macos" or NULL, "ios",
// "tvos" or "visionos", and `minimum_version` is such as "14.0", or NULL for the latest.
alnico_status alnico_export_package(const alnico_executable* executable, const alnico_spec* inputs,
                                    size_t input_count, const char* path, const char* platform,
                                    const char* minimum_version, bool append);
// As alnico_load does for an .mpsgraphpackage or an .mlpackage, which always runs on Metal.
// `inputs` describe a package that does not list its own.
alnico_status alnico_load_package(const char* path, const alnico_spec* inputs, size_t input_count,
                                  const alnico_options* options, alnico_executable** result);

#ifdef __cplusplus
}
#endif

#endif  // ALNICO_H

// tensor_c.h, against results from MNN and against the formulas of its three layouts.
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "alnico.h"
#include "tensor_c.h"
#include "testing.h"

#define ANY (-2)
#define NHWC TENSORFLOW
#define NCHW CAFFE
#define C4 CAFFE_C4

enum { BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };
static const struct halide_type_t kTypes[] = {
    {halide_type_uint, 1, 1},   {halide_type_int, 8, 1},     {halide_type_int, 16, 1},
    {halide_type_int, 32, 1},   {halide_type_int, 64, 1},    {halide_type_uint, 8, 1},
    {halide_type_uint, 16, 1},  {halide_type_uint, 32, 1},   {halide_type_uint, 64, 1},
    {halide_type_float, 16, 1}, {halide_type_bfloat, 16, 1}, {halide_type_float, 32, 1},
    {halide_type_float, 64, 1}};

typedef struct {
  enum { CREATE, WITH, DEVICE, FROM, HOST, CLONE } call;
  int rank, shape[5], type;
  DimensionType layout, to;
  int allocate, lengths[5], strides[5], size, elements;
  DimensionType reported;
  int batch, channel, height, width, has_host;
} Description;

typedef struct {
  int type, rank;
  struct {
    int shape[5], count;
    const double* data;
  } in[3];
} Conversion;

#include "mnn_golden.h"

static const int kShape[] = {2, 5, 3, 7};

static Tensor* floats(DimensionType layout) {
  const int nhwc[] = {2, 3, 7, 5};
  return Tensor_createWith(layout == NHWC ? nhwc : kShape, 4, kTypes[F32], NULL, layout);
}

static Tensor* construct(const Description* d) {
  if (d->call == CREATE) return Tensor_create(d->rank, d->layout);
  if (d->call == DEVICE) return Tensor_createDevice(d->shape, d->rank, kTypes[d->type], d->layout);
  Tensor* source = Tensor_createWith(d->shape, d->rank, kTypes[d->type], NULL, d->layout);
  if (d->call == WITH) return source;
  Tensor* made = d->call == FROM   ? Tensor_createFromTensor(source, d->to, d->allocate)
                 : d->call == HOST ? Tensor_createHostTensorFromDevice(source, 1)
                                   : Tensor_clone(source);
  Tensor_destroy(source);
  return made;
}

static void test_golden_descriptions(void) {
  for (const Description* d = kDescriptions; d < kDescriptions + COUNT(kDescriptions); ++d) {
    Tensor* x = construct(d);
    CHECK(Tensor_dimensions(x) == d->rank && Tensor_isTypeOf(x, kTypes[d->type]));
    for (int i = 0; i < d->rank; ++i) {
      CHECK(Tensor_length(x, i) == d->lengths[i] && Tensor_stride(x, i) == d->strides[i]);
    }
    CHECK(Tensor_size(x) == d->size && Tensor_usize(x) == (size_t)d->size);
    CHECK(Tensor_elementSize(x) == d->elements && Tensor_getDimensionType(x) == d->reported);
    CHECK(d->batch == ANY || Tensor_batch(x) == d->batch);
    CHECK(d->channel == ANY || Tensor_channel(x) == d->channel);
    CHECK(d->height == ANY || Tensor_height(x) == d->height);
    CHECK(d->width == ANY || Tensor_width(x) == d->width);
    CHECK(d->has_host == ANY || (Tensor_host(x) != NULL) == d->has_host);
    Tensor_destroy(x);
  }
}

static Tensor* golden_tensor(const Conversion* c, DimensionType layout) {
  Tensor* x = Tensor_createWith(c->in[layout].shape, c->rank, kTypes[c->type], NULL, layout);
  const int size = kTypes[c->type].bits / 8;
  CHECK(Tensor_elementSize(x) == c->in[layout].count);
  for (int i = 0; i < c->in[layout].count; ++i) {
    const float real = (float)c->in[layout].data[i];
    const int64_t integer = (int64_t)c->in[layout].data[i];
    memcpy((char*)Tensor_host_mut(x) + i * size, c->type == F32 ? (const void*)&real : &integer,
           size);
  }
  return x;
}

// Every way to get `source` into the layout of `wanted` gives that tensor's bytes.
static void check_conversion(Tensor* source, DimensionType from, Tensor* wanted, DimensionType to) {
  const size_t bytes = Tensor_usize(wanted);
  Tensor* target = Tensor_createFromTensor(source, to, 1);
  memset(Tensor_host_mut(target), 0xff, bytes);
  CHECK(Tensor_copyFromHostTensor(target, source) == 1);
  CHECK(memcmp(Tensor_host(target), Tensor_host(wanted), bytes) == 0);
  memset(Tensor_host_mut(target), 0xff, bytes);
  CHECK(Tensor_copyToHostTensor(source, target) == 1);
  CHECK(memcmp(Tensor_host(target), Tensor_host(wanted), bytes) == 0);

  memset(Tensor_host_mut(target), 0xff, bytes);
  void* read = Tensor_map(source, MAP_TENSOR_READ, to);
  CHECK(memcmp(read, Tensor_host(wanted), bytes) == 0 &&
        (from != to || read == Tensor_host(source)));
  Tensor_unmap(source, MAP_TENSOR_READ, to, read);
  void* write = Tensor_map(target, MAP_TENSOR_WRITE, from);
  memcpy(write, Tensor_host(source), Tensor_usize(source));
  Tensor_unmap(target, MAP_TENSOR_WRITE, from, write);
  CHECK(memcmp(Tensor_host(target), Tensor_host(wanted), bytes) == 0);

  // The same by way of each device. The CPU comes last, and so stays set.
  int shape[16];
  const int rank = Tensor_dimensions(wanted);
  for (int i = 0; i < rank; ++i) shape[i] = Tensor_length(wanted, i);
  for (size_t i = alnico_device_count(); i-- > 0;) {
    CHECK(!alnico_set_device(alnico_device_name(i)));
    Tensor* remote = Tensor_createDevice(shape, rank, Tensor_getType(wanted), to);
    CHECK(Tensor_copyFromHostTensor(remote, source) == 1);
    memset(Tensor_host_mut(target), 0xff, bytes);
    CHECK(Tensor_copyToHostTensor(remote, target) == 1);
    CHECK(memcmp(Tensor_host(target), Tensor_host(wanted), bytes) == 0);
    read = Tensor_map(remote, MAP_TENSOR_READ, from);
    CHECK(memcmp(read, Tensor_host(source), Tensor_usize(source)) == 0);
    Tensor_unmap(remote, MAP_TENSOR_READ, from, read);
    Tensor_destroy(remote);
  }
  Tensor_destroy(target);
}

static void check_all_pairs(Tensor* forms[3]) {
  for (int i = 0; i < 9; ++i) check_conversion(forms[i / 3], i / 3, forms[i % 3], i % 3);
  for (int i = 0; i < 3; ++i) Tensor_destroy(forms[i]);
}

static void test_golden_conversions(void) {
  for (const Conversion* c = kConversions; c < kConversions + COUNT(kConversions); ++c) {
    check_all_pairs(
        (Tensor*[]){golden_tensor(c, NHWC), golden_tensor(c, NCHW), golden_tensor(c, C4)});
  }
}

static void check_formulas(int type, int N, int C, int S) {
  const int size = (kTypes[type].bits + 7) / 8;
  Tensor* forms[3];
  for (int layout = 0; layout < 3; ++layout) {
    const int shape[] = {N, layout == NHWC ? S : C, layout == NHWC ? C : S};
    forms[layout] = Tensor_createDevice(shape, 3, kTypes[type], layout);
  }
  for (int i = 0; i < N * C * S; ++i) {
    const int n = i / (C * S), c = i / S % C, s = i % S;
    const int at[] = {(n * S + s) * C + c, i, ((c / 4 * N + n) * S + s) * 4 + c % 4};
    const uint64_t value = (i + 1) * 0x9e3779b97f4a7c15 >> (type == BOOL ? 63 : 0);
    for (int k = 0; k < 3; ++k)
      memcpy((char*)Tensor_host_mut(forms[k]) + at[k] * size, &value, size);
  }
  check_all_pairs(forms);
}

static void test_every_type_converts(void) {
  const int sizes[][3] = {{2, 5, 3},    {1, 1, 1},     {3, 8, 1},  {1, 3, 67},
                          {2, 70, 133}, {1, 64, 1100}, {2, 16, 64}};
  for (size_t type = 0; type < COUNT(kTypes); ++type) {
    for (size_t i = 0; i < COUNT(sizes); ++i)
      check_formulas(type, sizes[i][0], sizes[i][1], sizes[i][2]);
  }
}

static void test_structures(void) {
  CHECK(sizeof(TensorShape) == 24 && sizeof(struct halide_type_t) == 8);
  CHECK(sizeof(halide_dimension_t) == 16 && sizeof(halide_buffer_t) == 64);
  CHECK(offsetof(halide_buffer_t, host) == 16 && offsetof(halide_buffer_t, dim) == 48);
  int (*const function)(const Tensor*) = &Tensor_dimensions;
  Tensor* x = Tensor_createWith((int[]){1, 2, 3, 4, 5}, 5,
                                (struct halide_type_t){halide_type_int, 8, 0}, NULL, NHWC);
  CHECK(function(x) == 5 && Tensor_shape(x).size == 4 && Tensor_shape(x).shape[3] == 4);
  CHECK(Tensor_length(x, 5) == 1 && Tensor_stride(x, 99) == 0 && Tensor_getType(x).lanes == 1);
  CHECK((uintptr_t)Tensor_host(x) % 64 == 0 && Tensor_buffer(x) == Tensor_buffer_mut(x));
  uint64_t id = 7;
  CHECK(Tensor_deviceId(x) == 0 && !Tensor_getDeviceInfo(x, &id, 0) && id == 7);
  CHECK(Tensor_wait(x, MAP_TENSOR_READ, 1) == 0 && !Tensor_isTypeOf(x, kTypes[U8]));
  Tensor_destroy(x);
}

static void test_overlapping_copies(void) {
  float memory[] = {0, 1, 2, 3, 4, 5, 6};
  Tensor* a = Tensor_createWith((int[]){1, 2, 3}, 3, kTypes[F32], memory, NCHW);
  Tensor* b = Tensor_createWith((int[]){1, 3, 2}, 3, kTypes[F32], memory + 1, NHWC);
  CHECK(Tensor_copyToHostTensor(a, b) && Tensor_copyToHostTensor(a, a));
  CHECK(memcmp(memory, (float[]){0, 0, 3, 1, 4, 2, 5}, sizeof(memory)) == 0);
  Tensor_destroy(a);
  Tensor_destroy(b);
}

static void test_padding_and_maps(void) {
  Tensor *x = floats(C4), *y = floats(C4);
  float* own = Tensor_host_mut(x);
  own[Tensor_elementSize(x) - 1] = 9;  // Padding, which only a copy in the same layout keeps.
  CHECK(Tensor_copyToHostTensor(x, y) && !memcmp(own, Tensor_host(y), Tensor_size(x)));
  own[1] = 3;
  float *read = Tensor_map(x, MAP_TENSOR_READ, NHWC),
        *write = Tensor_map(x, MAP_TENSOR_WRITE, NCHW);
  CHECK(read[1] == 3 && write[21] == 3);
  read[0] = 1;
  write[0] = 2;
  Tensor_unmap(x, MAP_TENSOR_READ, NCHW, write);
  REFUSES(own[0] == 0, "no open map");
  REFUSES(!Tensor_setDevicePtr(x, own, 0), "a map is open");
  Tensor_unmap(x, MAP_TENSOR_WRITE, NCHW, write);
  Tensor_unmap(x, MAP_TENSOR_READ, NHWC, read);
  CHECK(own[0] == 2 && own[Tensor_elementSize(x) - 1] == 0);
  CHECK(Tensor_map(x, MAP_TENSOR_WRITE, NHWC));  // Left for destroy.
  Tensor_destroy(x);
  Tensor_destroy(y);
}

static void test_edits(void) {
  Tensor* x = floats(NCHW);
  Tensor_setStride(x, 0, 1000);
  Tensor* clone = Tensor_clone(x);
  CHECK(Tensor_stride(clone, 0) == 1000 && Tensor_host(clone) != Tensor_host(x));
  Tensor_setLength(x, 0, 3);
  REFUSES(!Tensor_map(x, MAP_TENSOR_READ, NCHW), "needs 1260 bytes, but its storage has 840");
  Tensor_buffer_mut(x)->type = kTypes[I16];
  CHECK(Tensor_size(x) == 630 && Tensor_map(x, MAP_TENSOR_READ, NCHW));
  Tensor_buffer_mut(x)->dim[1].extent = -1;
  REFUSES(!Tensor_clone(x), "negative");
  Tensor_destroy(x);

  float mine[210] = {4}, other[210];
  x = Tensor_create(4, NCHW);
  CHECK(Tensor_copyToHostTensor(x, x));
  for (int i = 0; i < 4; ++i) Tensor_setLength(x, i, kShape[i]);
  REFUSES(!Tensor_copyToHostTensor(x, clone), "no storage");
  REFUSES(!Tensor_createHostTensorFromDevice(x, 1), "no storage");
  Tensor_buffer_mut(x)->host = (uint8_t*)mine;
  CHECK(Tensor_setDevicePtr(clone, other, 0) && Tensor_deviceId(clone) == (uintptr_t)other);
  CHECK(Tensor_copyToHostTensor(x, clone) && other[0] == 4 && Tensor_stride(x, 0) == 0);
  Tensor_destroy(x);
  Tensor_destroy(clone);
}

static void test_large_sizes(void) {
  float unread;
  Tensor* x = Tensor_createWith((int[]){1, 65536, 65536}, 3, kTypes[F32], &unread, NCHW);
  CHECK(Tensor_usize(x) == (size_t)1 << 34 && Tensor_stride(x, 0) == -1);
  REFUSES(Tensor_size(x) == -1 && Tensor_elementSize(x) == -1, "does not fit");
  Tensor_destroy(x);
  const int huge[] = {INT_MAX, 1 << 28, INT_MAX};
  REFUSES(!Tensor_createWith(huge, 3, kTypes[F32], &unread, C4), "overflows");
  REFUSES(!Tensor_createDevice(huge, 2, kTypes[F32], NCHW), "cannot allocate");
}

static void test_bad_arguments(void) {
  Tensor *x = floats(NCHW), *bytes = Tensor_createWith(kShape, 4, kTypes[U8], NULL, NCHW);
  Tensor* turned = Tensor_createWith(kShape, 4, kTypes[F32], NULL, NHWC);
  REFUSES(!Tensor_copyToHostTensor(x, bytes), "cannot copy float32 to uint8");
  REFUSES(!Tensor_copyToHostTensor(x, turned), "cannot copy shape");
  REFUSES(!Tensor_create(17, NCHW) && !Tensor_create(-1, NCHW), "rank");
  REFUSES(!Tensor_create(1, 3) && !Tensor_map(x, MAP_TENSOR_READ, -1), "DimensionType");
  REFUSES(!Tensor_map(x, 2, NCHW) && Tensor_wait(x, 2, 0) == -1, "MapType");
  REFUSES(!Tensor_createDevice(NULL, 1, kTypes[F32], NCHW), "'shape' is NULL");
  REFUSES(!Tensor_createDevice(kShape, 17, kTypes[F32], NCHW), "16");
  REFUSES(!Tensor_createDevice((int[]){-1, -1}, 2, kTypes[F32], NCHW), "negative");
  const struct halide_type_t odd[] = {
      {halide_type_handle, 64, 1}, {halide_type_int, 4, 1}, {halide_type_float, 32, 4}};
  for (size_t i = 0; i < COUNT(odd); ++i)
    REFUSES(!Tensor_createDevice(kShape, 4, odd[i], NCHW), "no element type");
  REFUSES(Tensor_length(x, -1) == -1 && Tensor_stride(x, -1) == -1, "negative");
  Tensor_setLength(x, 4, 1);
  REFUSES(Tensor_dimensions(x) == 4, "out of range");
  Tensor_setLength(x, 0, -1);
  REFUSES(Tensor_batch(x) == 2, "negative");
  REFUSES(!Tensor_setDevicePtr(x, kShape, 3), "forward type");
  REFUSES(!Tensor_setDevicePtr(x, NULL, 0) && Tensor_host(x), "NULL");

  CHECK(!Tensor_createFromTensor(NULL, NCHW, 1) && !Tensor_createHostTensorFromDevice(NULL, 0));
  CHECK(!Tensor_clone(NULL) && !Tensor_copyFromHostTensor(x, NULL) &&
        !Tensor_copyToHostTensor(x, NULL));
  CHECK(!Tensor_map(NULL, MAP_TENSOR_READ, NCHW) && Tensor_wait(NULL, MAP_TENSOR_READ, 0) == -1);
  CHECK(!Tensor_setDevicePtr(NULL, x, 0) && !Tensor_getDeviceInfo(NULL, NULL, 2) &&
        !Tensor_deviceId(NULL));
  CHECK(!Tensor_host(NULL) && !Tensor_host_mut(NULL) && !Tensor_buffer(NULL) &&
        !Tensor_buffer_mut(NULL));
  CHECK(Tensor_getDimensionType(NULL) == NHWC && !Tensor_getType(NULL).bits &&
        !Tensor_isTypeOf(NULL, kTypes[F32]));
  CHECK(!Tensor_shape(NULL).size && !Tensor_usize(NULL) &&
        Tensor_length(NULL, 0) + Tensor_stride(NULL, 0) == -2);
  int (*const counts[])(const Tensor*) = {Tensor_dimensions, Tensor_size,    Tensor_elementSize,
                                          Tensor_batch,      Tensor_channel, Tensor_height,
                                          Tensor_width};
  for (size_t i = 0; i < COUNT(counts); ++i) REFUSES(counts[i](NULL) == -1, "'tensor' is NULL");
  Tensor_unmap(NULL, MAP_TENSOR_READ, NCHW, NULL);
  Tensor_setLength(NULL, 0, 0);
  Tensor_setStride(NULL, 0, 0);
  Tensor_print(NULL);
  Tensor_printShape(NULL);
  Tensor_destroy(NULL);
  Tensor_destroy(x);
  Tensor_destroy(bytes);
  Tensor_destroy(turned);
}

static void test_printing(void) {
  int64_t packed[] = {1, 2, 3, 4, 6, 7, 8, 9, 5, 0, 0, 0, INT64_MIN, 0, 0, 0};
  Tensor* x = Tensor_createWith((int[]){2, 5}, 2, kTypes[I64], packed, C4);
  FILE* capture = tmpfile();
  dup2(fileno(capture), STDOUT_FILENO);
  Tensor_printShape(x);
  Tensor_print(x);
  fflush(stdout);
  rewind(capture);
  char text[100] = {0};
  CHECK(fread(text, 1, sizeof(text) - 1, capture));
  CHECK(strcmp(text, "(2, 5)\n(2, 5)\n1 2 3 4 5\n6 7 8 9 -9223372036854775808\n") == 0);
  fclose(capture);
  Tensor_destroy(x);
}

int main(void) {
  test_golden_descriptions();
  test_golden_conversions();
  test_every_type_converts();
  test_structures();
  test_overlapping_copies();
  CHECK(*alnico_last_error() == '\0');
  test_padding_and_maps();
  test_edits();
  test_large_sizes();
  test_bad_arguments();
  test_printing();
  return failures != 0;
}

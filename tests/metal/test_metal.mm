// What an Objective-C program does with Metal's own objects. On Linux they are the stand-in's.
#import <Metal/Metal.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <vector>

#include "alnico/alnico.h"
#include "alnico/tensor_c.h"

extern "C" {
#include "../c/testing.h"
}

namespace {

using Floats = std::vector<float>;

constexpr int64_t kShape[] = {2, 3};

id<MTLDevice> device;

// Holds 0, 1, 2 and so on.
id<MTLBuffer> counting(int count) {
  id<MTLBuffer> buffer = [device newBufferWithLength:count * sizeof(float)
                                             options:MTLResourceStorageModeShared];
  float* elements = static_cast<float*>([buffer contents]);
  std::iota(elements, elements + count, 0.f);
  return [buffer autorelease];
}

Floats contents(id<MTLBuffer> buffer, size_t count, size_t offset = 0) {
  const float* first = static_cast<float*>([buffer contents]) + offset / sizeof(float);
  return {first, first + count};
}

alnico_tensor* wrap(id<MTLBuffer> buffer, size_t offset = 0, size_t row_bytes = 0) {
  alnico_tensor* tensor;
  CHECK(!alnico_metal_wrap(ALNICO_FLOAT32, kShape, 2, buffer, offset, row_bytes, &tensor));
  return tensor;
}

alnico_tensor* doubled(alnico_tensor* x) {
  alnico_tensor *operands[] = {x, x}, *y;
  CHECK(!alnico_apply(nullptr, "add", operands, 2, nullptr, &y, 1));
  return y;
}

Floats read(alnico_tensor* tensor) {
  Floats elements(6);
  CHECK(!alnico_tensor_read(tensor, elements.data(), 6 * sizeof(float)));
  return elements;
}

alnico_executable* compile_doubling() {
  alnico_graph* graph;
  alnico_tensor *x, *y;
  alnico_executable* executable;
  CHECK(!alnico_graph_create(&graph));
  CHECK(!alnico_placeholder(graph, "x", ALNICO_FLOAT32, kShape, nullptr, 2, &x));
  y = doubled(x);
  CHECK(!alnico_compile(graph, &x, 1, &y, nullptr, 1, nullptr, &executable));
  return executable;
}

void test_adopting_a_buffer() {
  id<MTLBuffer> buffer = counting(10);
  CHECK(read(doubled(wrap(buffer))) == Floats({0, 2, 4, 6, 8, 10}));
  alnico_tensor* padded = wrap(buffer, 4, 20);
  CHECK(read(doubled(padded)) == Floats({2, 4, 6, 12, 14, 16}));

  alnico_tensor *source = wrap(counting(6)), *packed = wrap(buffer), *refused;
  CHECK(!alnico_run_into(compile_doubling(), &source, 1, &padded, 1));
  CHECK(contents(buffer, 10) == Floats({0, 0, 2, 4, 4, 5, 6, 8, 10, 9}));
  CHECK(!alnico_run_into(compile_doubling(), &source, 1, &packed, 1));
  CHECK(contents(buffer, 7) == Floats({0, 2, 4, 6, 8, 10, 6}));

  const auto refuses = [&](id<MTLBuffer> given, size_t offset, size_t row_bytes) {
    return alnico_metal_wrap(ALNICO_FLOAT32, kShape, 2, given, offset, row_bytes, &refused) ==
           ALNICO_ERROR_VALUE;
  };
  REFUSES(refuses(buffer, 20, 0), "outside its storage");
  REFUSES(refuses(buffer, 0, 32), "outside its storage");
  REFUSES(refuses(buffer, -4, 0), "outside its storage");
  REFUSES(refuses(buffer, 2, 0), "no multiple of 4");
  REFUSES(refuses(buffer, 0, 8), "rows of 8 bytes");
  REFUSES(refuses(buffer, 0, 14), "rows of 14 bytes");
  REFUSES(refuses(nil, 0, 0), "'buffer' is NULL");
  id<MTLBuffer> hidden = [device newBufferWithLength:64 options:MTLResourceStorageModePrivate];
  REFUSES(refuses([hidden autorelease], 0, 0), "shared mode");
}

// Were an operation to wait for the GPU, this would never end.
void test_events() {
  id<MTLSharedEvent> event = [[device newSharedEvent] autorelease];
  id<MTLBuffer> input = counting(10);
  alnico_tensor* earlier = doubled(wrap(counting(6)));
  CHECK(!alnico_metal_wait(event, 1));
  alnico_tensor* y = doubled(doubled(wrap(input, 4, 20)));
  CHECK(!alnico_metal_signal(event, 2));
  void* output;
  size_t offset;
  CHECK(!alnico_metal_buffer(y, &output, &offset));

  CHECK(read(earlier) == Floats({0, 2, 4, 6, 8, 10}));  // It does not wait for later work.
  usleep(20000);
  CHECK(event.signaledValue == 0);
  static_cast<float*>([input contents])[1] = 25;
  event.signaledValue = 1;
  while (event.signaledValue < 2) usleep(1000);
  CHECK(contents(static_cast<id<MTLBuffer>>(output), 6, offset) ==
        Floats({100, 8, 12, 24, 28, 32}));
  CHECK(!alnico_synchronize("metal"));
  REFUSES(alnico_metal_wait(nullptr, 1), "'event' is NULL");
}

void test_the_tensor_api() {
  const int shape[] = {2, 3};
  Tensor* x = Tensor_createDevice(shape, 2, halide_type_t{halide_type_float, 32, 1}, CAFFE);
  uint64_t handle = 0;
  CHECK(!Tensor_host(x) && Tensor_getDeviceInfo(x, &handle, 1) && handle == Tensor_deviceId(x));
  id<MTLBuffer> own = reinterpret_cast<id<MTLBuffer>>(handle);
  CHECK(contents(own, 6) == Floats(6));

  // A map is the buffer itself, once the work on it is done.
  alnico_tensor *source = wrap(counting(6)), *target = alnico_tensor_from_mnn(x, CAFFE);
  CHECK(!alnico_run_into(compile_doubling(), &source, 1, &target, 1));
  float* mapped = static_cast<float*>(Tensor_map(x, MAP_TENSOR_WRITE, CAFFE));
  CHECK(mapped == [own contents] && mapped[5] == 10);
  mapped[0] = 7;
  Tensor_unmap(x, MAP_TENSOR_WRITE, CAFFE, mapped);
  CHECK(read(doubled(target)) == Floats({14, 4, 8, 12, 16, 20}));

  CHECK(Tensor_setDevicePtr(x, counting(6), 1));
  Tensor* host = Tensor_createHostTensorFromDevice(Tensor_clone(x), 1);
  CHECK(static_cast<const float*>(Tensor_host(host))[4] == 4);
  CHECK(Tensor_setDevicePtr(x, counting(5), 1));
  REFUSES(!Tensor_copyToHostTensor(x, host), "outside its storage");
}

void test_packages() {
  const std::string path = std::filesystem::absolute("doubling.mpsgraphpackage");
  const alnico_spec spec = {ALNICO_FLOAT32, 2, {2, 3}};
  alnico_executable* loaded;
  alnico_tensor *x = wrap(counting(6)), *y = nullptr;
  CHECK(!alnico_export_package(compile_doubling(), &spec, 1, path.c_str(), nullptr, "14.0", false));
  CHECK(!alnico_load(path.c_str(), nullptr, &loaded) && !alnico_run(loaded, &x, 1, &y, 1));
  CHECK(read(y) == Floats({0, 2, 4, 6, 8, 10}));
  std::filesystem::remove(path + "/alnico.json");
  CHECK(!alnico_load_package(path.c_str(), &spec, 1, nullptr, &loaded));
  CHECK(!alnico_run(loaded, &y, 1, &x, 1) && read(x) == Floats({0, 4, 8, 12, 16, 20}));
  std::filesystem::remove_all(path);
}

}  // namespace

int main() {
  if (alnico_set_device("metal")) {
    std::puts(alnico_last_error());
    return 77;
  }
  @autoreleasepool {
    device = MTLCreateSystemDefaultDevice();
    if (!device) device = [MTLCopyAllDevices() firstObject];
    test_adopting_a_buffer();
    test_events();
    test_the_tensor_api();
    test_packages();
  }
  return failures > 0;
}

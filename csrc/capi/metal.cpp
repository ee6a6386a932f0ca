// Metal's buffers and events, and Apple's packages.
#include "capi/handles.h"
#include "runtime/devices.h"
#include "runtime/package.h"

using namespace alnico;
using namespace alnico::capi;

namespace {

const metal::Gpu& gpu() { return static_cast<const metal::Gpu&>(backend_for(metal::kDevice)); }

void* need_object(void* object, const char* name) {
  return &need(static_cast<char*>(object), name);
}

}  // namespace

alnico_status alnico_metal_wrap(alnico_dtype dtype, const int64_t* shape, size_t rank, void* buffer,
                                size_t offset, size_t row_bytes, alnico_tensor** result) {
  return give(result, [&] {
    const auto given = need_array(shape, rank, "shape", kMaxRank);
    const Shape sizes(given.begin(), given.end());
    check_sizes(sizes);
    const DType type = to_dtype(dtype);
    Shape padded = sizes;
    if (row_bytes > 0 && rank > 0) {
      padded.back() = row_bytes / size_of(type);
      if (row_bytes % size_of(type) != 0 || padded.back() < sizes.back())
        fail(ErrorKind::value, "rows of ", row_bytes, " bytes do not suit ", type, sizes);
    }
    Layout layout = Layout::contiguous(type, padded);
    layout.shape = sizes;
    return adopt(metal::kDevice, {need_object(buffer, "buffer"), static_cast<int64_t>(offset)},
                 layout, Access::writable, nullptr);
  });
}

alnico_status alnico_metal_buffer(const alnico_tensor* tensor, void** buffer, size_t* offset) {
  return guard([&] {
    need(buffer, "buffer") = nullptr;
    const Tensor* own = need(tensor, "tensor").direct();
    if (!own || own->device() != metal::kDevice || !own->layout().is_contiguous())
      fail(ErrorKind::value, "the tensor has no row-major elements on Metal");
    const Location first = locate(*own);
    need(offset, "offset") = first.offset;
    *buffer = first.memory;
  });
}

alnico_status alnico_metal_wait(void* event, uint64_t value) {
  return guard([&] { gpu().wait_for(need_object(event, "event"), value); });
}

alnico_status alnico_metal_signal(void* event, uint64_t value) {
  return guard([&] { gpu().signal(need_object(event, "event"), value); });
}

alnico_status alnico_export_package(const alnico_executable* executable, const alnico_spec* inputs,
                                    size_t input_count, const char* path, const char* platform,
                                    const char* minimum_version, bool append) {
  return guard([&] {
    export_package(*need(executable, "executable").executable, to_shapes(inputs, input_count),
                   &need(path, "path"),
                   {platform ? platform : "macos", minimum_version ? minimum_version : "", append});
  });
}

alnico_status alnico_load_package(const char* path, const alnico_spec* inputs, size_t input_count,
                                  const alnico_options* options, alnico_executable** result) {
  return give(result, [&] {
    std::vector<Type> types;
    for (const Shape& shape : to_shapes(inputs, input_count))
      types.push_back({to_dtype(inputs[types.size()].dtype), to_dims(shape)});
    return alnico_executable{
        load_package(&need(path, "path"), types, options ? options->compile : CompileOptions())};
  });
}

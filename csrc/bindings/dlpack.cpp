// DLPack, in its versioned and its older form.
#include <dlpack/dlpack.h>
#include <pybind11/stl.h>

#include <cstring>

#include "bindings/exchange.h"
#include "bindings/tensor.h"
#include "core/device_memory.h"
#include "runtime/devices.h"

namespace alnico::python {
namespace {

using Pair = std::pair<int, int>;
constexpr Pair kHost = {kDLCPU, 0};

// All of alnico's CUDA work is on this one.
constexpr int kLegacyStream = 1;

Pair describe(Device device) {
  if (device == Device()) return kHost;
  return {device.kind == Device::Kind::metal ? kDLMetal : kDLCUDA, device.index};
}

Device device_of(DLDevice device) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost: return {};
    case kDLMetal: return {Device::Kind::metal};
    case kDLCUDA: return {Device::Kind::cuda, device.device_id};
    default:
      throw py::buffer_error(cat("expected host, Metal or CUDA memory, got DLPack device type ",
                                 static_cast<int>(device.device_type)));
  }
}

template <class Managed>
constexpr bool kIsVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
template <class Managed>
constexpr const char* kCapsuleName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <class Managed>
constexpr const char* kUsedName =
    kIsVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

DLDataType describe(DType dtype) {
  const uint8_t code = dtype == DType::bfloat16    ? kDLBfloat
                       : is_kind(dtype, kBool)     ? kDLBool
                       : is_kind(dtype, kSigned)   ? kDLInt
                       : is_kind(dtype, kUnsigned) ? kDLUInt
                       : is_kind(dtype, kFloat)    ? kDLFloat
                                                   : kDLComplex;
  return {code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType element_type(DLDataType type) {
  for (int i = 0; i < kDTypeCount; ++i) {
    const DLDataType candidate = describe(static_cast<DType>(i));
    if (candidate.code == type.code && candidate.bits == type.bits && type.lanes == 1) {
      return static_cast<DType>(i);
    }
  }
  fail(ErrorKind::type, "unsupported DLPack type: code ", type.code, " with ", type.bits, " bits");
}

// A copy of elements that do not lie at multiples of their size.
Tensor realigned(const Tensor& tensor) {
  const Storage& storage = *tensor.storage();
  return Tensor::from_host(DType::uint8, {storage.bytes}, storage.data).with(tensor.layout());
}

// An owner that outlasts the GPU's work. The producer reuses memory as soon as it gets it back,
// while kernels that read it may still be queued.
std::shared_ptr<void> until_idle(Device device, std::shared_ptr<void> owner) {
  void* const resource = owner.get();
  return {resource, [device, owner = std::move(owner)](void*) mutable {
            try {
              if (Py_IsInitialized()) memory_of(device).finish({});
            } catch (const Error&) {
              // A device that has failed, or is a parent process's, runs nothing more.
            }
            owner.reset();
          }};
}

template <class Managed>
Tensor consume(py::handle capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName<Managed>));
  if (!managed) throw py::error_already_set();
  Access access = Access::writable;
  if constexpr (kIsVersioned<Managed>) {
    if (managed->version.major != DLPACK_MAJOR_VERSION) {
      throw py::buffer_error(cat("unsupported DLPack version ", managed->version.major));
    }
    if (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) access = Access::read_only;
  }
  const DLTensor& source = managed->dl_tensor;
  const Device device = device_of(source.device);
  backend_for(device);
  Layout layout =
      Layout::contiguous(element_type(source.dtype), {source.shape, source.shape + source.ndim});
  if (source.strides) layout.strides = {source.strides, source.strides + source.ndim};

  PyCapsule_SetName(capsule.ptr(), kUsedName<Managed>);
  auto owner = make_owner(managed, [](Managed* held) {
    if (held->deleter) held->deleter(held);
  });
  if (device.kind == Device::Kind::cuda) owner = until_idle(device, std::move(owner));
  const Location first = {source.data, static_cast<int64_t>(source.byte_offset)};
  const int alignment = size_of(layout.dtype) / (is_kind(layout.dtype, kComplex) ? 2 : 1);
  const Tensor tensor = adopt(device, first, std::move(layout), access, std::move(owner));
  if (reinterpret_cast<uintptr_t>(tensor.data()) % alignment == 0) return tensor;
  if (!is_host(tensor)) throw py::buffer_error("the elements are not aligned");
  return realigned(tensor);
}

template <class Managed>
py::object produce(const Tensor& tensor, bool is_copy) {
  struct Export {
    Tensor tensor;
    Managed managed = {};
  };
  const Location first = locate(tensor);
  auto* held = new Export{tensor};
  const Layout& layout = held->tensor.layout();
  Managed& managed = held->managed;
  managed.dl_tensor = {
      .data = first.memory,
      .device = {static_cast<DLDeviceType>(describe(tensor.device()).first), tensor.device().index},
      .ndim = layout.rank(),
      .dtype = describe(layout.dtype),
      .shape = const_cast<int64_t*>(layout.shape.data()),
      .strides = const_cast<int64_t*>(layout.strides.data()),
      .byte_offset = static_cast<uint64_t>(first.offset)};
  managed.manager_ctx = held;
  managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  if constexpr (kIsVersioned<Managed>) {
    managed.version = {DLPACK_MAJOR_VERSION, 0};
    managed.flags = (is_writable(tensor) ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY) |
                    (is_copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
  }
  // A consumer renames the capsule, and then calls the deleter itself.
  return checked(PyCapsule_New(&managed, kCapsuleName<Managed>, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, kCapsuleName<Managed>)) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
    unused->deleter(unused);
  }));
}

py::object to_dlpack(py::handle self, py::handle stream, std::optional<Pair> max_version,
                     std::optional<Pair> device, std::optional<bool> copy) {
  Tensor tensor = concrete(value_of(self), "export it");
  const Pair own = describe(tensor.device());
  if (!stream.is_none() && own == kHost)
    fail(ErrorKind::value, "a tensor on the CPU takes no stream");
  const bool leaves = device.value_or(own) != own;
  if (leaves && device != kHost)
    throw py::buffer_error(cat("cannot export to DLPack device type ", device->first));
  const Tensor shared = leaves ? without_gil([&] { return shared_with_host(tensor); }) : tensor;
  const bool moves = !shared;
  if (moves && copy == false) throw py::buffer_error("reaching the host takes a copy");
  tensor = moves ? on_host(tensor) : shared;
  const bool is_versioned = max_version && max_version->first >= 1;
  const bool needs_copy = !is_versioned && !is_writable(tensor);
  if (needs_copy && copy == false)
    throw py::buffer_error("DLPack before 1.0 cannot share read-only memory");
  const bool is_copy = moves || needs_copy || copy == true;
  if (is_copy) tensor = tensor.clone();
  if (tensor.device() != Device()) {
    // -1 asks for no ordering. Any other stream, and any Metal queue, must find the work done.
    const auto consumer = stream.is_none() ? kLegacyStream : stream.cast<int64_t>();
    const WithoutGil release;
    const DeviceMemory& memory = memory_of(tensor.device());
    const bool is_ordered = own.first == kDLCUDA && (consumer == kLegacyStream || consumer == -1);
    is_ordered ? memory.wait_if_pending({&tensor, 1}) : memory.finish({&tensor, 1});
  }
  return is_versioned ? produce<DLManagedTensorVersioned>(tensor, is_copy)
                      : produce<DLManagedTensor>(tensor, is_copy);
}

py::object request_capsule(py::handle producer) {
  py::dict options;
  const py::object locate = py::getattr(producer, "__dlpack_device__", py::none());
  if (!locate.is_none() && py::int_(locate()[py::int_(0)]).cast<int>() == kDLCUDA)
    options["stream"] = kLegacyStream;
  try {
    return producer.attr("__dlpack__")("max_version"_a = Pair{DLPACK_MAJOR_VERSION, 0}, **options);
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    return producer.attr("__dlpack__")(
        **options);  // This is how the protocol finds an older producer.
  }
}

}  // namespace

Tensor from_dlpack(py::handle producer) {
  const py::object capsule = request_capsule(producer);
  return PyCapsule_IsValid(capsule.ptr(), kCapsuleName<DLManagedTensorVersioned>)
             ? consume<DLManagedTensorVersioned>(capsule)
             : consume<DLManagedTensor>(capsule);
}

void bind_dlpack() {
  define_method("__dlpack__", to_dlpack, py::kw_only(), "stream"_a = py::none(),
                "max_version"_a = py::none(), "dl_device"_a = py::none(), "copy"_a = py::none());
  define_method("__dlpack_device__", [](py::handle self) {
    return describe(parse_device(self.attr("device").cast<std::string>()));
  });
}

}  // namespace alnico::python

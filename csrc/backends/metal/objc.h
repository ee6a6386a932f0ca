// Objective-C objects, exceptions and values, for C++ code. There is no ARC.
#pragma once

#import <Foundation/Foundation.h>
#import <Metal/Metal.h>
#import <MetalPerformanceShaders/MetalPerformanceShaders.h>
#import <MetalPerformanceShadersGraph/MetalPerformanceShadersGraph.h>

#include "backends/metal/backend.h"

// Whether the headers have what a version of macOS added. That it runs there is another question.
#if defined(__APPLE__)
#define ALNICO_HAS_SDK(major) (__MAC_OS_X_VERSION_MAX_ALLOWED >= (major) * 10000)
#else
#define ALNICO_HAS_SDK(major) 1
#endif

namespace alnico::metal {

// Keeps an object alive beyond its autorelease pool.
template <class Pointer>
class Ref {
 public:
  Ref(Pointer object = nil) : object_([object retain]) {}
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref& operator=(Ref other) {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (!object_ || is_forked()) return;
    @autoreleasepool {
      [object_ release];
    }
  }

  Pointer get() const { return object_; }

 private:
  Pointer object_;
};

// Every call from C++ passes through here. It opens an autorelease pool, and turns an NSException
// into an error.
void enter(FunctionRef<void()> body);

// The same for a body that gives a result.
template <class Body>
auto entered(const Body& body) {
  std::optional<decltype(body())> result;
  enter([&] { result.emplace(body()); });
  return std::move(*result);
}

std::string to_text(NSString* text);
Error to_error(std::string_view what, NSError* error);

// MPSGraph has no float64, and so no complex128.
constexpr bool has_type(DType dtype) {
  return dtype != DType::float64 && dtype != DType::complex128;
}
MPSDataType to_mps(DType dtype);
DType to_dtype(MPSDataType type);

NSArray<NSNumber*>* to_numbers(const Shape& items);
// A scalar has the shape [1], since to MPSGraph no shape means an unknown rank.
inline MPSShape* to_mps(const Shape& shape) { return to_numbers(shape.empty() ? Shape{1} : shape); }

}  // namespace alnico::metal

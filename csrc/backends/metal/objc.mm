#include "backends/metal/objc.h"

namespace alnico::metal {
namespace {

constexpr std::pair<DType, MPSDataType> kTypes[] = {
    {DType::bool_, MPSDataTypeBool},
    {DType::int8, MPSDataTypeInt8},
    {DType::int16, MPSDataTypeInt16},
    {DType::int32, MPSDataTypeInt32},
    {DType::int64, MPSDataTypeInt64},
    {DType::uint8, MPSDataTypeUInt8},
    {DType::uint16, MPSDataTypeUInt16},
    {DType::uint32, MPSDataTypeUInt32},
    {DType::uint64, MPSDataTypeUInt64},
    {DType::float16, MPSDataTypeFloat16},
    {DType::bfloat16, MPSDataTypeBFloat16},
    {DType::float32, MPSDataTypeFloat32},
    {DType::complex64, MPSDataTypeComplexFloat32},
};

// Unlike @autoreleasepool, it is drained when an exception leaves it.
class Pool {
 public:
  Pool() : pool_([NSAutoreleasePool new]) {}
  Pool(const Pool&) = delete;
  ~Pool() { [pool_ drain]; }

 private:
  NSAutoreleasePool* pool_;
};

}  // namespace

void enter(FunctionRef<void()> body) {
  const Pool pool;
#if defined(__APPLE__)
  @try {
    body();
  } @catch (NSException* exception) {
    fail(ErrorKind::runtime, "Metal raised ", to_text(exception.name), ": ",
         to_text(exception.reason));
  }
#else  // GCC's runtime cannot mix @try with C++ exceptions.
  try {
    body();
  } catch (...) {
    if (std::current_exception()) throw;
    fail(ErrorKind::runtime, "Metal raised an NSException");
  }
#endif
}

std::string to_text(NSString* text) { return text ? [text UTF8String] : ""; }

Error to_error(std::string_view what, NSError* error) {
  return {ErrorKind::runtime,
          cat(what, ": ", error ? to_text([error localizedDescription]) : "no reason was given")};
}

MPSDataType to_mps(DType dtype) {
  for (const auto& [ours, theirs] : kTypes) {
    if (ours == dtype) return theirs;
  }
  fail(ErrorKind::unsupported, "MPSGraph has no ", dtype);
}

DType to_dtype(MPSDataType type) {
  for (const auto& [ours, theirs] : kTypes) {
    if (theirs == type) return ours;
  }
  fail(ErrorKind::unsupported, "alnico has no type for MPSDataType ", static_cast<uint32_t>(type));
}

NSArray<NSNumber*>* to_numbers(const Shape& items) {
  NSMutableArray<NSNumber*>* numbers = [NSMutableArray array];
  for (int64_t item : items) [numbers addObject:[NSNumber numberWithLongLong:item]];
  return numbers;
}

}  // namespace alnico::metal

// What every C function does at the boundary: check pointers, and turn exceptions into messages.
#pragma once

#include <span>

#include "alnico/alnico.h"
#include "core/device.h"
#include "core/error.h"

namespace alnico::capi {

// A failure that already has a status: a timeout, or what a callback returned.
struct StatusError : Error {
  StatusError(alnico_status code, std::string message)
      : Error(ErrorKind::runtime, std::move(message)), status(code) {}
  alnico_status status;
};

// Makes an exception this thread's message, and returns its status.
alnico_status report(std::exception_ptr thrown, const char* where) noexcept;

// Runs the body of a function that returns a status.
template <class Body>
alnico_status guard(const Body& body, const char* where = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return ALNICO_OK;
  } catch (...) {
    return report(std::current_exception(), where);
  }
}

// The same for a function that returns a value.
template <class Result, class Body>
Result guard_or(Result failure, const Body& body,
                const char* where = __builtin_FUNCTION()) noexcept {
  guard([&] { failure = body(); }, where);
  return failure;
}

template <class T>
T& need(T* pointer, const char* name) {
  if (!pointer) fail(ErrorKind::value, "'", name, "' is NULL");
  return *pointer;
}

inline std::string_view need_text(const char* text, const char* name) { return &need(text, name); }

// An array, which may be null if it is empty.
template <class T>
std::span<T> need_array(T* items, size_t count, const char* name, size_t most = 1 << 20) {
  if (count > most) {
    fail(ErrorKind::value, "expected from 0 to ", most, " items in '", name, "', got ",
         static_cast<int64_t>(count));
  }
  return {count == 0 ? items : &need(items, name), count};
}

// Where this thread's new tensors and executables go.
Device& current_device();
Device usable_device(const char* name);

}  // namespace alnico::capi

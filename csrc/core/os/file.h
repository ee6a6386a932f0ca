// Reading and writing files. Failures are ErrorKind::io, and name the file.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/function_ref.h"

namespace alnico {

// Such as ".onnx", in lower case.
std::string extension_of(const std::string& path);

class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  ~InputFile();

  int64_t size() const { return size_; }
  void read(int64_t offset, void* target, int64_t bytes) const;
  // The whole file as read-only memory, which stays mapped while the pointer lives.
  std::shared_ptr<void> map() const;

 private:
  std::string path_;
  int descriptor_;
  int64_t size_;
};

// Replaces a file all at once, in `commit`. Until then, and if anything fails, the old file stays.
// Where the system allows, the new one has no name before that, so a kill leaves nothing behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* source, int64_t bytes);
  void commit();

 private:
  // Calls `create` with new names beside the target until one is free. Returns whether it
  // succeeded.
  bool name_temporary(FunctionRef<bool(const char*)> create);

  std::string path_, target_, temporary_;
  int descriptor_ = -1;
};

}  // namespace alnico

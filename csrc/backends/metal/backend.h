// The Metal back end, as plain C++ sees it.
#pragma once

#include "core/device_memory.h"
#include "ir/backend.h"

namespace alnico::metal {

inline constexpr Device kDevice = {Device::Kind::metal};

// What an exported package is for.
struct Deployment {
  std::string platform = "macos";    // Or "ios", "tvos" or "visionos".
  std::string minimum_version = {};  // Such as "14.0". Without one it is the latest.
  bool append = false;               // Add to an existing package, and do not replace it.
};

// What a package holds. The inputs have the names of their placeholders.
struct Packaged {
  GraphPtr graph;
  std::vector<std::string> output_names;
};

class Gpu : public Backend, public DeviceMemory {
 public:
  // These take an id<MTLSharedEvent>. Later work waits for the value, or it follows earlier work.
  virtual void wait_for(void* event, uint64_t value) const = 0;
  virtual void signal(void* event, uint64_t value) const = 0;

  // Takes a graph that it could compile.
  virtual void export_package(const Packaged& contents, const CompileOptions& options,
                              const std::string& path, const Deployment& deployment) const = 0;
  // `inputs` are for a package that does not describe its own.
  virtual Packaged load_package(const std::string& path, const std::vector<Type>& inputs,
                                const CompileOptions& options) const = 0;

  // Frees unused buffers until they hold at most `bytes`.
  virtual void trim(int64_t bytes) const = 0;
};

// Starts Metal at the first call. Fails, saying what is missing, if it is not usable.
const Gpu& backend();

// The unused buffers that are kept. Neither call starts Metal.
int64_t cache_limit();
void set_cache_limit(int64_t bytes);
void trim();

// The Objective-C++ sources call this when they load, in the builds that have them.
void install(const Gpu* (*start)());

// Whether this is the child of a process that had started Metal, which it must then leave alone.
bool is_forked();

}  // namespace alnico::metal

// Saved executables: safetensors files with the graph in their metadata. See docs/file-format.md.
#pragma once

#include "core/safetensors.h"
#include "runtime/executable.h"

namespace alnico {

// The graph with these values in place of its variables, and without its assignments.
GraphPtr with_constants(const Function& function, const std::vector<Tensor>& values);

// What a file keeps of an executable's variables.
enum class SavedState {
  values,
  frozen,  // They become constants, and assignments to them are dropped.
  zeros,   // They start at zero, which takes no room.
};

Safetensors encode(const Executable& executable, SavedState state, const Metadata& metadata);
// Writes that to a file. Fails if the name has the extension of another format.
void save_file(const std::string& path, const Executable& executable, SavedState state,
               const Metadata& metadata);

// All that a file says, checked but not compiled.
struct Model {
  Function function;
  std::vector<std::string> output_names;
  Metadata metadata;
};

// Rebuilds the graph through its shape rules. It takes over the tensors. `name` is for errors.
Model decode(const Safetensors& contents, std::string_view name);

std::shared_ptr<Executable> load_file(const std::string& path, const CompileOptions& options,
                                      bool map);
std::shared_ptr<Executable> load_bytes(std::string_view bytes, const CompileOptions& options);

// What the writer and the reader share.
namespace model_file {

inline constexpr int kVersion = 1;
// In the order of DimFunction::Kind.
inline constexpr const char* kFunctions[] = {"floor_div", "min", "max", "broadcast"};

// Of the graph's text, and the tensors' bytes.
std::string checksum(const Safetensors& contents);

}  // namespace model_file
}  // namespace alnico

# Writes OUTPUT, a C++ file that defines kernel_headers() from the files in FOLDER.
file(GLOB headers ${FOLDER}/*.cuh)
foreach(header IN LISTS headers)
  cmake_path(GET header FILENAME name)
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/cuda/kernel_headers.h\"
std::span<const alnico::cuda::KernelHeader> alnico::cuda::kernel_headers() {
  static constexpr KernelHeader kHeaders[] = {
${entries}};
  return kHeaders;
}
")

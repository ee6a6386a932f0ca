#include "core/os/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/error.h"

namespace alnico {
namespace {

// macOS refuses a single transfer of 2 GiB or more.
constexpr int64_t kMaxTransfer = int64_t{1} << 30;

[[noreturn]] void fail_errno(const char* action, const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  fail(ErrorKind::io, "cannot ", action, " '", path, "': ", reason);
}

std::string checked_path(std::string path) {
  if (path.find('\0') != path.npos) fail(ErrorKind::value, "a path must not hold a null character");
  return path;
}

std::string path_of(int descriptor) { return cat("/proc/self/fd/", descriptor); }

// A file in a folder that vanishes when it is closed, unless it was linked. -1 if there is none.
int open_unnamed([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0 || access(path_of(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);  // Without /proc it could never be linked.
#endif
  return -1;
}

}  // namespace

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& letter : extension) letter = std::tolower(static_cast<unsigned char>(letter));
  return extension;
}

InputFile::InputFile(std::string path) : path_(checked_path(std::move(path))) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) fail_errno("read", path_);
  struct stat status;
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail(ErrorKind::io, "cannot read '", path_, "': it is not a regular file");
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(int64_t offset, void* target, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(target) + done,
                                std::min(bytes - done, kMaxTransfer), offset + done);
    if (count == 0) fail(ErrorKind::io, "cannot read '", path_, "': it ends early");
    if (count < 0 && errno != EINTR) fail_errno("read", path_);
    done += std::max<ssize_t>(count, 0);
  }
}

std::shared_ptr<void> InputFile::map() const {
  void* memory = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (memory == MAP_FAILED) fail_errno("map", path_);
  return {memory, [bytes = size_](void* start) { munmap(start, bytes); }};
}

AtomicFile::AtomicFile(std::string path) : path_(checked_path(std::move(path))) {
  // A symbolic link stays one, and its target is replaced.
  std::error_code missing;
  std::filesystem::path target = std::filesystem::canonical(path_, missing);
  if (missing) target = path_;
  target_ = target;
  struct stat old;
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    fail(ErrorKind::io, "cannot write '", path_, "': it is not a regular file");
  }

  descriptor_ = open_unnamed(target.has_parent_path() ? target.parent_path() : ".");
  if (descriptor_ < 0) {
    name_temporary([&](const char* name) {
      descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      return descriptor_ >= 0;
    });
  }
  if (descriptor_ < 0) fail_errno("write", path_);
  if (replaces) fchmod(descriptor_, old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(const void* source, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const char*>(source) + done,
                                  std::min(bytes - done, kMaxTransfer));
    if (count < 0 && errno != EINTR) fail_errno("write", path_);
    done += std::max<ssize_t>(count, 0);
  }
}

bool AtomicFile::name_temporary(FunctionRef<bool(const char*)> create) {
  static std::atomic<int64_t> serial = 0;
  std::filesystem::path name = target_;
  while (!create(name.replace_filename(cat(".alnico-", getpid(), "-", ++serial, ".tmp")).c_str())) {
    if (errno != EEXIST) return false;
  }
  temporary_ = name;
  return true;
}

void AtomicFile::commit() {
  // A link cannot replace a file, so an unnamed one gets a temporary name for an instant.
  const auto link = [&](const char* name) {
    return linkat(AT_FDCWD, path_of(descriptor_).c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  };
  if (fsync(descriptor_) != 0 || (temporary_.empty() && !name_temporary(link)) ||
      close(std::exchange(descriptor_, -1)) != 0 ||
      std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_errno("write", path_);
  }
  temporary_.clear();
}

}  // namespace alnico

// The stand-in's books, its link to mpsgraph.py, and what tests call.
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <set>

#include "stand_in.h"

namespace stand_in {
namespace {

struct Books {
  std::mutex mutex;
  Json status = {{"violations", Json::array()}};
  std::multiset<std::string> injected;
  int version = 26, family = 8;
};
Books& books = *new Books;

FILE* start_evaluator() {
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int standard : {0, 1}) posix_spawn_file_actions_adddup2(&actions, ends[1], standard);
  const char *arguments[] = {STAND_IN_PYTHON, "-B", STAND_IN_SCRIPT, std::getenv("STAND_IN_BROKEN"),
                             nullptr},
             *environment[] = {"OPENBLAS_NUM_THREADS=1", nullptr};
  posix_spawn(nullptr, STAND_IN_PYTHON, &actions, nullptr, const_cast<char**>(arguments),
              const_cast<char**>(environment));
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  return fdopen(ends[0], "r+");
}

// So that a C program fails too.
[[maybe_unused]] const int registered = std::atexit([] {
  if (!books.status["violations"].empty()) _exit(70);
});

}  // namespace

void violation(const std::string& what) {
  std::fprintf(stderr, "The Metal stand-in met a violation: %s\n", what.c_str());
  const std::lock_guard lock(books.mutex);
  books.status["violations"].push_back(what);
}

void count(const char* name, int64_t change) {
  const std::lock_guard lock(books.mutex);
  books.status[name] = books.status.value(name, int64_t{0}) + change;
}

void record(const char* name, Json value) {
  const std::lock_guard lock(books.mutex);
  books.status[name] = std::move(value);
}

void born() {
  static const pid_t owner = getpid();
  if (getpid() != owner) std::abort();
  expect([NSAutoreleasePool currentPool] != nil, "an object was made without an autorelease pool");
  count("objects");
}

void died() { count("objects", -1); }

bool is_injected(const std::string& failure) {
  const std::lock_guard lock(books.mutex);
  return !books.injected.extract(failure).empty();
}

int macos_version() { return books.version; }

int gpu_family() { return books.family; }

Json evaluate(const Json::binary_t& program, const Json& inputs) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  static FILE* const link = start_evaluator();
  const auto send = [](const std::vector<uint8_t>& bytes) {
    const uint64_t size = bytes.size();
    return std::fwrite(&size, sizeof size, 1, link) && std::fwrite(bytes.data(), size, 1, link);
  };
  uint64_t size = 0;
  const bool is_answered = send(program) && send(Json::to_msgpack(inputs)) &&
                           std::fflush(link) == 0 && std::fread(&size, sizeof size, 1, link);
  std::vector<uint8_t> bytes(size);
  if (!expect(is_answered && std::fread(bytes.data(), size, 1, link), "mpsgraph.py has stopped"))
    return {};
  const Json answer = Json::from_msgpack(bytes);
  return expect(!answer.is_string(), answer.is_string() ? answer : "") ? answer : Json();
}

NSError* make_error(NSInteger code, NSString* text) {
  return [NSError errorWithDomain:@"stand-in"
                             code:code
                         userInfo:@{NSLocalizedDescriptionKey : text}];
}

extern "C" {

// As JSON, valid until the next call. It forgets the violations that it reports.
const char* stand_in_status() {
  static std::string text;
  wait_until_idle();
  const std::lock_guard lock(books.mutex);
  text = books.status.dump();
  books.status["violations"].clear();
  return text.c_str();
}

void stand_in_inject(const char* failure) {
  const std::lock_guard lock(books.mutex);
  books.injected.insert(failure);
}

void stand_in_set_macos(int version) { books.version = version; }
void stand_in_set_gpu_family(int family) { books.family = family; }
}

}  // namespace stand_in

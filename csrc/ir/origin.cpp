#include "ir/origin.h"

#include <mutex>
#include <set>
#include <utility>

#include "core/locks.h"

namespace alnico {
namespace {

constexpr std::string_view kPlaceLabel = " (traced at ";

std::string (*locator)() = nullptr;
thread_local const Origin* innermost = nullptr;

const Origin& interned(Origin origin) {
  static auto& origins = *new std::set<Origin>;
  const std::lock_guard lock(mutex_of(&origins));
  return *origins.insert(std::move(origin)).first;
}

}  // namespace

void set_locator(std::string (*locate)()) { locator = locate; }

const Origin& origin_here(std::string_view operation) {
  return interned({std::string(operation), locator ? locator() : ""});
}

const Origin& derived_origin(std::string_view role, const Origin& source) {
  if (&source == innermost) return source;
  return interned({cat("the ", role, " of ", source.operation), source.place});
}

void add_place(Error& error, const Origin& origin) {
  const std::string_view message = error.what();
  if (origin.place.empty() || message.find(kPlaceLabel) != message.npos) return;
  error = Error(error.kind(), cat(message, kPlaceLabel, origin.place, ")"));
}

OriginScope::OriginScope(const Origin& origin) : previous_(std::exchange(innermost, &origin)) {}
OriginScope::~OriginScope() { innermost = previous_; }
const Origin* OriginScope::current() { return innermost; }

}  // namespace alnico

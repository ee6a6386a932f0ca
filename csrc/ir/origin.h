// Where nodes come from, so that an error at run time can name the caller's line.
#pragma once

#include "core/error.h"

namespace alnico {

// One operation as a caller wrote it. The nodes of its decomposition share it, and passes hand it
// on. Equal origins are one object, which lasts as long as the process.
struct Origin {
  std::string operation;
  std::string place;  // Such as "train.py:12", or empty.

  auto operator<=>(const Origin&) const = default;
};

// A front end installs a function that gives the place which this thread's caller has reached.
void set_locator(std::string (*locate)());

// The origin of an operation that the caller emits now.
const Origin& origin_here(std::string_view operation);
// That of the work which a transform adds for another, such as its "gradient". What the present
// origin has emitted itself is a part of that same work.
const Origin& derived_origin(std::string_view role, const Origin& source);

// Appends the place to a message that does not yet name one.
void add_place(Error& error, const Origin& origin);

// While one exists, the nodes that this thread emits have its origin.
class OriginScope {
 public:
  explicit OriginScope(const Origin& origin);
  OriginScope(const OriginScope&) = delete;
  ~OriginScope();

  // Null outside any.
  static const Origin* current();

 private:
  const Origin* previous_;
};

}  // namespace alnico

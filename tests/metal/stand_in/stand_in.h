// A stand-in for Metal and MPSGraph, with which Linux runs the back end. It is no device: it
// records graphs, and mpsgraph.py evaluates them in another process. Whatever the real frameworks
// abort on, get wrong or leave undefined is a violation, which fails the test.
#pragma once

#include <functional>
#include <mutex>
#include <nlohmann/json.hpp>

#include "backends/metal/objc.h"

namespace stand_in {

using alnico::metal::Ref;
using Json = nlohmann::json;

void violation(const std::string& what);
inline bool expect(bool holds, const std::string& what) {
  if (!holds) violation(what);
  return holds;
}

// What tests can read: counts, and the last options of each kind.
void count(const char* name, int64_t change = 1);
void record(const char* name, Json value);
// Each object calls these. They check for an autorelease pool, and for a fork.
void born();
void died();

// Whether a test has asked for this failure. It then happens once.
bool is_injected(const std::string& failure);
int macos_version();
int gpu_family();  // 8 for an M2, 9 for an M3.

// Asks mpsgraph.py for the results of a program, or gives null after a violation.
Json evaluate(const Json::binary_t& program, const Json& inputs);

NSError* make_error(NSInteger code, NSString* text);

void wait_until_idle();

// Adds work to a command buffer, which retains `used` until it completes.
void enqueue(id<MTLCommandBuffer> commands, NSArray* used, std::function<void()> work);

}  // namespace stand_in

@interface MPSCommandBuffer (StandIn)
- (void)commitAndContinue;
@end

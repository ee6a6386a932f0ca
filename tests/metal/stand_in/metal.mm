// Devices, buffers, events and command buffers.
#include <condition_variable>
#include <deque>
#include <thread>

#include "stand_in.h"

using namespace stand_in;

namespace {

constexpr NSUInteger kMaxBufferBytes = NSUInteger{1} << 33;

// One lock serves every object.
std::mutex& mutex = *new std::mutex;
std::condition_variable& changed = *new std::condition_variable;

void wait_until(const std::function<bool()>& condition) {
  std::unique_lock lock(mutex);
  changed.wait(lock, condition);
}

void change(const std::function<void()>& edit) {
  const std::lock_guard lock(mutex);
  edit();
  changed.notify_all();
}

}  // namespace

@interface Counted : NSObject
@end
@implementation Counted
+ (id)allocWithZone:(NSZone*)zone {
  born();
  return [super allocWithZone:zone];
}
- (void)dealloc {
  died();
  [super dealloc];
}
@end

@interface Buffer : Counted <MTLBuffer> {
 @public
  void* bytes;
  NSUInteger length;
  MTLStorageMode storageMode;
  id<MTLDevice> device;
}
@end
@implementation Buffer
@synthesize length, storageMode, device;
- (void*)contents {
  expect(storageMode == MTLStorageModeShared, "the host asked for a private buffer's contents");
  return bytes;
}
- (void)dealloc {
  count("buffer bytes", -static_cast<int64_t>(length));
  std::free(bytes);
  [super dealloc];
}
@end

@interface Event : Counted <MTLSharedEvent> {
 @public
  std::atomic<uint64_t> value;
}
@end
@implementation Event
- (uint64_t)signaledValue {
  return value;
}
- (void)setSignaledValue:(uint64_t)given {
  change([&] { value = given; });
}
@end

@interface Commands : Counted <MTLCommandBuffer, MTLBlitCommandEncoder> {
 @public
  std::vector<std::function<void()>> work;
  std::vector<Ref<NSArray*>> used;
  std::atomic<MTLCommandBufferStatus> state;
  std::atomic<bool> is_busy, is_awaited;
  bool is_blitting;
  Ref<NSError*> failure;
}
- (void)execute;
@end

namespace {

auto& committed = *new std::deque<Ref<Commands*>>;

// Work starts late unless somebody waits for it, so that a missing wait reads stale memory.
void serve() {
  while (true) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [] { return !committed.empty(); });
    changed.wait_for(lock, std::chrono::milliseconds(2), [] {
      return std::ranges::any_of(committed, [](auto& x) { return x.get()->is_awaited.load(); });
    });
    Commands* next = committed.front().get();
    lock.unlock();
    @autoreleasepool {
      [next execute];
    }
    change([] { committed.pop_front(); });
  }
}

void add(Commands* commands, NSArray* used, std::function<void()> work) {
  expect(!commands->is_busy.exchange(true), "two threads used one command buffer");
  expect(commands->state == MTLCommandBufferStatusNotEnqueued, "work was added after the commit");
  commands->used.emplace_back(used);
  commands->work.push_back(std::move(work));
  commands->is_busy = false;
}

}  // namespace

void stand_in::wait_until_idle() {
  wait_until([] { return committed.empty(); });
}

void stand_in::enqueue(id<MTLCommandBuffer> given, NSArray* used, std::function<void()> work) {
  Commands* commands = static_cast<Commands*>(given);
  expect(!commands->is_blitting, "an encoder is still open");
  add(commands, used, std::move(work));
}

// It is its own blit encoder.
@implementation Commands
- (MTLCommandBufferStatus)status {
  return state;
}
- (NSError*)error {
  return failure.get();
}
- (void)commit {
  enqueue(self, nil, [] {});
  state = MTLCommandBufferStatusCommitted;
  static std::once_flag once;
  std::call_once(once, [] { std::thread(serve).detach(); });
  change([&] { committed.emplace_back(self); });
}
- (void)execute {
  if (work.size() > 1 && is_injected("page fault"))
    failure = make_error(MTLCommandBufferErrorPageFault, @"a page fault");
  if (work.size() > 1 && is_injected("no memory to run"))
    failure = make_error(MTLCommandBufferErrorOutOfMemory, @"insufficient memory");
  for (const auto& piece : work) {
    if (!failure.get()) piece();
  }
  work.clear();
  used.clear();
  change([&] {
    state = failure.get() ? MTLCommandBufferStatusError : MTLCommandBufferStatusCompleted;
  });
}
- (void)waitUntilCompleted {
  if (state >= MTLCommandBufferStatusCompleted) return;
  // It may have completed since, on the other thread.
  if (!expect(state >= MTLCommandBufferStatusCommitted, "a wait before the commit never ends"))
    return;
  change([&] { is_awaited = true; });
  wait_until([&] { return state >= MTLCommandBufferStatusCompleted; });
}
- (void)encodeWaitForEvent:(id<MTLEvent>)event value:(uint64_t)value {
  enqueue(self, @[ event ],
          [=] { wait_until([&] { return static_cast<Event*>(event)->value >= value; }); });
}
- (void)encodeSignalEvent:(id<MTLEvent>)event value:(uint64_t)value {
  enqueue(self, @[ event ], [=] { static_cast<Event*>(event).signaledValue = value; });
}
- (id<MTLBlitCommandEncoder>)blitCommandEncoder {
  expect(!std::exchange(is_blitting, true), "a second encoder was opened");
  return self;
}
- (void)endEncoding {
  expect(std::exchange(is_blitting, false), "an encoder was ended twice");
}
- (void)copyFromBuffer:(id<MTLBuffer>)source
          sourceOffset:(NSUInteger)from
              toBuffer:(id<MTLBuffer>)target
     destinationOffset:(NSUInteger)to
                  size:(NSUInteger)size {
  if (expect((from | to | size) % 4 == 0 && size < NSUInteger{1} << 32,
             "a blit is unaligned or too large") &&
      expect(from + size <= source.length && to + size <= target.length,
             "a blit overruns a buffer") &&
      expect(source != target || from + size <= to || to + size <= from, "a blit overlaps itself"))
    add(self, @[ source, target ], [=] {
      std::memcpy(static_cast<char*>([target contents]) + to,
                  static_cast<char*>([source contents]) + from, size);
    });
}
@end

// It is its own queue.
@interface Device : Counted <MTLDevice, MTLCommandQueue>
@end
@implementation Device
- (NSString*)name {
  return @"stand-in";
}
- (NSUInteger)maxBufferLength {
  return kMaxBufferBytes;
}
- (BOOL)supportsFamily:(MTLGPUFamily)family {
  return family - 1000 <= gpu_family();
}
- (id<MTLCommandQueue>)newCommandQueue {
  return [self retain];
}
- (id<MTLSharedEvent>)newSharedEvent {
  return [Event new];
}
- (id<MTLBuffer>)newBufferWithLength:(NSUInteger)length options:(MTLResourceOptions)options {
  if (!expect(length > 0 && length <= kMaxBufferBytes, "a buffer is empty or too large") ||
      is_injected("no memory"))
    return nil;
  Buffer* buffer = [Buffer new];
  buffer->bytes = std::malloc(length);
  std::memset(buffer->bytes, 0xA5, std::min<NSUInteger>(length, 1 << 24));
  buffer->length = length;
  buffer->storageMode = MTLStorageMode(options >> 4 & 15);
  buffer->device = self;
  count("buffer bytes", length);
  return buffer;
}
@end

// As in a process without a window server.
id<MTLDevice> MTLCreateSystemDefaultDevice() { return nil; }

NSArray<id<MTLDevice>>* MTLCopyAllDevices() {
  static Device* const device = [Device new];
  return [(is_injected("no device") ? @[] : @[ device ]) retain];
}

BOOL MPSSupportsMTLDevice(id<MTLDevice>) { return YES; }

@interface Wrapper : MPSCommandBuffer {
 @public
  Ref<Commands*> root;
}
@end

// It passes the messages of a command buffer on to its root.
#pragma clang diagnostic ignored "-Wincomplete-implementation"
#pragma clang diagnostic ignored "-Wobjc-property-implementation"
#pragma clang diagnostic ignored "-Wprotocol"
@implementation MPSCommandBuffer
+ (instancetype)commandBufferFromCommandQueue:(id<MTLCommandQueue>)queue {
  born();
  Wrapper* wrapper = [[Wrapper new] autorelease];
  wrapper->root = [[Commands new] autorelease];
  return wrapper;
}
@end

@implementation Wrapper
- (id<MTLCommandBuffer>)rootCommandBuffer {
  return root.get();
}
- (void)commitAndContinue {
  [root.get() commit];
  root = [[Commands new] autorelease];
}
- (void)forwardInvocation:(NSInvocation*)invocation {
  [invocation invokeWithTarget:root.get()];
}
- (void)dealloc {
  died();
  [super dealloc];
}
@end

#include "backends/metal/compiled.h"

#include "backends/metal/storage.h"

namespace alnico::metal {
namespace {

// Holds the first error that a handler is given, on whichever thread.
class FirstError {
 public:
  void record(NSError* error) {
    const std::lock_guard lock(mutex_);
    if (!error_.get()) error_ = error;
  }

  void raise(std::string_view what) {
    const std::lock_guard lock(mutex_);
    if (error_.get()) throw to_error(what, error_.get());
  }

 private:
  std::mutex mutex_;
  Ref<NSError*> error_;
};

MPSGraphOptions to_mps(const CompileOptions& options) {
  return MPSGraphOptions(MPSGraphOptionsDefault | (options.verbose ? MPSGraphOptionsVerbose : 0));
}

// The slots of the tensors that an executable lists, in its order.
std::vector<Slot> in_order(NSArray<MPSGraphTensor*>* tensors,
                           const std::vector<std::pair<MPSGraphTensor*, Slot>>& slots) {
  const std::map<MPSGraphTensor*, Slot> known(slots.begin(), slots.end());
  std::vector<Slot> ordered;
  for (MPSGraphTensor* tensor in tensors) {
    if (!known.contains(tensor)) fail(ErrorKind::runtime, "MPSGraph lists an unknown tensor");
    ordered.push_back(known.at(tensor));
  }
  return ordered;
}

MPSGraphTensorData* bind(const Slot& slot, const Tensor& tensor) {
  id<MTLBuffer> buffer = storage_of(tensor).buffer.get();
  if (tensor.layout().offset != 0 ||
      std::cmp_less(buffer.length, Layout::contiguous(slot.dtype, slot.shape).bytes()))
    fail(ErrorKind::runtime, "a Metal buffer does not hold ", slot.dtype, slot.shape);
  MPSGraphTensorData* data = [[MPSGraphTensorData alloc] initWithMTLBuffer:buffer
                                                                     shape:slot.mps_shape()
                                                                  dataType:slot.mps_type()];
  if (!data) fail(ErrorKind::memory, "MPSGraph cannot bind a buffer");
  return [data autorelease];
}

void require_no_fault(const Tensor& fault) {
  const int64_t index = fault.data<int64_t>()[0], size = fault.data<int64_t>()[1];
  if (size >= 0)
    fail(ErrorKind::index, "index ", index, " is out of range for an axis of size ", size);
}

}  // namespace

MPSGraphDevice* graph_device() {
  return [MPSGraphDevice deviceWithMTLDevice:CommandQueue::instance().device()];
}

MPSGraphShapedType* shaped_type(const Slot& slot) {
  return [[[MPSGraphShapedType alloc] initWithShape:slot.mps_shape()
                                           dataType:slot.mps_type()] autorelease];
}

void with_descriptor(const CompileOptions& options,
                     FunctionRef<void(MPSGraphCompilationDescriptor*)> compile) {
  MPSGraphCompilationDescriptor* descriptor = [[MPSGraphCompilationDescriptor new] autorelease];
  // Level 1 may move work to the Neural Engine, which rounds to float16.
  const bool is_fast = options.precision == Precision::fast;
  descriptor.optimizationLevel = is_fast ? MPSGraphOptimizationLevel1 : MPSGraphOptimizationLevel0;
#if ALNICO_HAS_SDK(26)
  if (@available(macOS 26.0, *)) {
    if (is_fast && [descriptor respondsToSelector:@selector(setReducedPrecisionFastMath:)])
      descriptor.reducedPrecisionFastMath = MPSGraphReducedPrecisionFastMathAllowFP16Intermediates;
  }
#endif
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"  // Nothing has replaced it.
  if (options.efficiency)
    descriptor.optimizationProfile = MPSGraphOptimizationProfilePowerEfficiency;
#pragma clang diagnostic pop

  // A failure must be known before a run is encoded. `compile_async` waits on a thread of its own.
  const auto first_error = std::make_shared<FirstError>();
  descriptor.waitForCompilationCompletion = YES;
  descriptor.compilationCompletionHandler = ^(MPSGraphExecutable*, NSError* error) {
    first_error->record(error);
  };
  static std::mutex& compiler = *new std::mutex;  // MPSGraph has crashed when compiles overlap.
  const std::lock_guard lock(compiler);
  compile(descriptor);
  first_error->raise("MPSGraph cannot compile the graph");
}

Compiled::Compiled(Lowering& lowering, const Terms& outputs) : weights_(lowering.weights()) {
  NSMutableDictionary<MPSGraphTensor*, MPSGraphShapedType*>* feeds =
      [NSMutableDictionary dictionary];
  for (const auto& [placeholder, slot] : lowering.feeds())
    [feeds setObject:shaped_type(slot) forKey:placeholder];

  std::vector<std::pair<MPSGraphTensor*, Slot>> slots;
  NSMutableArray<MPSGraphTensor*>* targets = [NSMutableArray array];
  const auto add_target = [&](int position, const Term& term) {
    // Each is a tensor of its own, even if it repeats another or a feed.
    slots.emplace_back(identity(term).tensor, Slot{position, term.dtype, term.shape});
    [targets addObject:slots.back().first];
  };
  for (int i = 0; i < outputs.size(); ++i) {
    if (outputs[i].tensor) add_target(i, outputs[i]);
  }
  if (lowering.has_fault()) add_target(Slot::kFault, lowering.fault());
  if (slots.empty()) return;

  lowering.graph().options = to_mps(lowering.options());
  with_descriptor(lowering.options(), [&](MPSGraphCompilationDescriptor* descriptor) {
    executable_ = [lowering.graph() compileWithDevice:graph_device()
                                                feeds:feeds
                                        targetTensors:targets
                                     targetOperations:nil
                                compilationDescriptor:descriptor];
  });
  signature_ = {in_order(executable().feedTensors, lowering.feeds()),
                in_order(executable().targetTensors, slots)};
  if (signature_.targets.size() != slots.size())
    fail(ErrorKind::runtime, "MPSGraph cannot compile the graph");
  executable().options = to_mps(lowering.options());
}

Compiled::Compiled(MPSGraphExecutable* executable, Signature signature,
                   const CompileOptions& options)
    : executable_(executable), signature_(std::move(signature)) {
  executable.options = to_mps(options);
}

void Compiled::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                   bool is_small) const {
  if (!executable()) return;
  Submission work = {.is_small = is_small};
  NSMutableArray<MPSGraphTensorData*>*feeds = [NSMutableArray array],
  *results = [NSMutableArray array];
  for (const Slot& slot : signature_.feeds) {
    const size_t position = slot.position;
    const Tensor& x =
        position < inputs.size() ? inputs[position] : weights_[position - inputs.size()];
    [feeds addObject:bind(slot, x)];
    work.reads.push_back(&storage_of(x).usage);
  }
  Tensor fault;
  for (const Slot& slot : signature_.targets) {
    if (slot.position == Slot::kFault)
      fault = allocate(Layout::contiguous(slot.dtype, slot.shape), Writer::gpu);
    const Tensor& y = slot.position == Slot::kFault ? fault : outputs[slot.position];
    [results addObject:bind(slot, y)];
    work.writes.push_back(&storage_of(y).usage);
  }

  const auto first_error = std::make_shared<FirstError>();
  auto* descriptor = [[MPSGraphExecutableExecutionDescriptor new] autorelease];
  descriptor.scheduledHandler = descriptor.completionHandler =
      ^(NSArray<MPSGraphTensorData*>*, NSError* error) {
        first_error->record(error);
      };
  work.check = [first_error, fault] {
    first_error->raise("MPSGraph cannot run the graph");
    if (fault) require_no_fault(fault);
  };
  CommandQueue::instance().submit(std::move(work), [&](MPSCommandBuffer* commands) {
    [executable() encodeToCommandBuffer:commands
                            inputsArray:feeds
                           resultsArray:results
                    executionDescriptor:descriptor];
  });
}

}  // namespace alnico::metal

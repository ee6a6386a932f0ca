// MPSGraph's classes. Most messages are only recorded: an operation joins its graph's list, and a
// setter or a factory fills in a descriptor. mpsgraph.py says what they mean.
#include <objc/runtime.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "stand_in.h"

#pragma clang diagnostic ignored "-Wincomplete-implementation"
#pragma clang diagnostic ignored "-Wobjc-property-implementation"
#pragma clang diagnostic ignored "-Wprotocol"

using namespace stand_in;
using Tensors = NSArray<MPSGraphTensor*>*;

namespace {

// What macOS 14 lacks, and the version that has it.
const std::map<std::string, int> kNewer = {{"scaledDotProductAttentionWithQueryTensor", 15},
                                           {"dequantizeTensor", 15},
                                           {"initWithCoreMLPackageAtURL", 15},
                                           {"setReducedPrecisionFastMath", 26}};

// The declarations have no instance variables, so this lies after each object.
struct State {
  Json fields = Json::object();
  std::vector<Json> scopes = {Json::array()};  // A graph's operations, and those of open blocks.
  Ref<NSMutableArray*> parts = [NSMutableArray array];
  Ref<id> first, second;
  std::vector<std::shared_ptr<void>> handlers;
  std::shared_ptr<Json::binary_t> program;
};

State& state(id object) {
  return *reinterpret_cast<State*>(reinterpret_cast<char*>(object) +
                                   class_getInstanceSize(object_getClass(object)));
}
Json& fields(id object) { return state(object).fields; }

std::vector<std::string> keywords(SEL selector) {
  std::istringstream name(sel_getName(selector));
  std::vector<std::string> words;
  for (std::string word; std::getline(name, word, ':');) words.push_back(word);
  return words;
}

bool is_available(SEL selector) {
  const auto found = kNewer.find(keywords(selector)[0]);
  return found == kNewer.end() || found->second <= macos_version();
}

Json to_json(id object) {
  if (!object) return {};
  if ([object isKindOfClass:[NSNumber class]]) return [object longLongValue];
  if ([object isKindOfClass:[NSString class]]) return [object UTF8String];
  if ([object isKindOfClass:[NSData class]]) {
    const auto* bytes = static_cast<const uint8_t*>([static_cast<NSData*>(object) bytes]);
    return Json::binary({bytes, bytes + [static_cast<NSData*>(object) length]});
  }
  if (![object isKindOfClass:[NSArray class]]) return fields(object);
  Json items = Json::array();
  for (id item in static_cast<NSArray*>(object)) items.push_back(to_json(item));
  return items;
}

Json arguments_of(NSInvocation* call) {
  expect(is_available([call selector]), "this macOS lacks " + keywords([call selector])[0]);
  Json arguments = Json::array();
  for (NSUInteger i = 2; i < [[call methodSignature] numberOfArguments]; ++i) {
    union {
      int64_t integer;
      id object;
      float single;
      double real;
    } value = {0};
    [call getArgument:&value atIndex:i];
    const char type = *[[call methodSignature] getArgumentTypeAtIndex:i];
    arguments.push_back(type == '@'   ? to_json(value.object)
                        : type == 'f' ? Json(value.single)
                        : type == 'd' ? Json(value.real)
                                      : Json(value.integer));
  }
  return arguments;
}

// "setStrideInX" and "descriptorWithStrideInX" both give "strideInX".
std::string property(std::string word) {
  for (std::string_view prefix : {"set", "descriptorWith"}) {
    if (word.starts_with(prefix)) word.erase(0, prefix.size());
  }
  word[0] = std::tolower(word[0]);
  return word;
}

void fill(id descriptor, NSInvocation* call) {
  const Json arguments = arguments_of(call);
  for (size_t i = 0; i < arguments.size(); ++i)
    fields(descriptor)[property(keywords([call selector])[i])] = arguments[i];
}

void keep_handler(id descriptor, const void* block) {
  state(descriptor).handlers.emplace_back(_Block_copy(block), _Block_release);
}

Tensors new_tensors(MPSGraph* graph, NSUInteger count) {
  NSMutableArray* made = [NSMutableArray array];
  for (NSUInteger i = 0; i < count; ++i) {
    [made addObject:[[MPSGraphTensor new] autorelease]];
    fields([made lastObject])["tensor"] = [state(graph).parts.get() count] + i;
  }
  [state(graph).parts.get() addObjectsFromArray:made];
  return made;
}

Tensors add_operation(MPSGraph* graph, SEL selector, Json arguments, NSUInteger result_count) {
  Tensors results = new_tensors(graph, result_count);
  state(graph).scopes.back().push_back(
      {keywords(selector)[0], std::move(arguments), to_json(results)});
  return results;
}

Json trace(MPSGraph* graph, MPSGraphIfThenElseBlock block) {
  state(graph).scopes.push_back(Json::array());
  Tensors results = nil;
  try {
    results = block();
  } catch (...) {
    violation("an exception left a block");
  }
  Json operations = std::move(state(graph).scopes.back());
  state(graph).scopes.pop_back();
  return {{"feeds", Json::array()},
          {"operations", std::move(operations)},
          {"targets", to_json(results)}};
}

// Another order than the one given.
NSArray* shuffled(NSArray* items) {
  NSMutableArray* result = [NSMutableArray array];
  for (id item in items) [result insertObject:item atIndex:[result count] / 2];
  return result;
}

void finish_compiling(MPSGraphExecutable* executable, MPSGraphCompilationDescriptor* descriptor) {
  static std::atomic<int> under_way = 0;
  expect(++under_way == 1, "two compiles overlap");
  if (is_injected("slow compiler")) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  --under_way;
  count("compilations");
  record("compilation", fields(descriptor));
  NSError* error = is_injected("compiler error") ? make_error(1, @"the compiler gave up") : nil;
  for (const auto& handler : state(descriptor).handlers)
    reinterpret_cast<MPSGraphCompilationCompletionHandler>(handler.get())(executable, error);
}

MPSGraphShapedType* to_type(const Json& type) {
  const std::vector<int64_t> sizes = type["shape"];
  return [[[MPSGraphShapedType alloc]
      initWithShape:alnico::metal::to_numbers({sizes.begin(), sizes.end()})
           dataType:type["dataType"].get<MPSDataType>()] autorelease];
}

size_t bytes_of(const Json& type) {
  size_t bits = type["dataType"].get<uint32_t>() & 0xFFFF;
  for (size_t size : type["shape"]) bits *= size;
  return bits / 8;
}

uint8_t* contents(MPSGraphTensorData* data) {
  return static_cast<uint8_t*>([static_cast<id<MTLBuffer>>(state(data).first.get()) contents]);
}

bool run(const Json::binary_t& program, NSArray* inputs, NSArray* outputs) {
  Json fed = Json::array();
  for (MPSGraphTensorData* data in inputs) {
    fed.push_back(fields(data));
    fed.back()["bytes"] = Json::binary({contents(data), contents(data) + bytes_of(fields(data))});
  }
  Json results = evaluate(program, fed);
  if (results.is_null() ||
      !expect(results.size() == [outputs count], "the count of results is wrong"))
    return false;
  for (NSUInteger i = 0; i < results.size(); ++i) {
    MPSGraphTensorData* data = [outputs objectAtIndex:i];
    const Json::binary_t bytes = std::move(results[i]["bytes"].get_binary());
    results[i].erase("bytes");
    if (!expect(results[i] == fields(data),
                results[i].dump() + " is bound to " + fields(data).dump()))
      return false;
    std::ranges::copy(bytes, contents(data));
    count("bytes written", bytes.size());
  }
  return true;
}

}  // namespace

@implementation MPSGraphObject
+ (id)allocWithZone:(NSZone*)zone {
  born();
  id object = NSAllocateObject(self, sizeof(State), zone);
  new (&state(object)) State;
  return object;
}
- (void)dealloc {
  state(self).~State();
  died();
  [super dealloc];
}
- (id)copyWithZone:(NSZone*)zone {
  return [self retain];
}
+ (BOOL)instancesRespondToSelector:(SEL)selector {
  return kNewer.contains(keywords(selector)[0]) ? is_available(selector)
                                                : [super instancesRespondToSelector:selector];
}
- (BOOL)respondsToSelector:(SEL)selector {
  return [[self class] instancesRespondToSelector:selector];
}
+ (id)descriptor {
  return [[self new] autorelease];
}
+ (void)forwardInvocation:(NSInvocation*)call {
  id descriptor = [[self new] autorelease];
  fill(descriptor, call);
  [call setReturnValue:&descriptor];
}
- (void)forwardInvocation:(NSInvocation*)call {
  fill(self, call);
}
- (id)initWithShape:(MPSShape*)shape dataType:(MPSDataType)type {
  state(self).second = shape;
  fields(self) = {{"shape", to_json(shape)}, {"dataType", type}};
  return self;
}
- (MPSShape*)shape {
  return state(self).second.get();
}
- (MPSDataType)dataType {
  return fields(self)["dataType"];
}
- (void)setOptions:(MPSGraphOptions)options {
  record("options", options);
}
@end

#define PLAIN(name)    \
  @implementation name \
  @end
PLAIN(MPSGraphTensor)
PLAIN(MPSGraphType)
PLAIN(MPSGraphShapedType)
PLAIN(MPSGraphConvolution2DOpDescriptor)
PLAIN(MPSGraphConvolution3DOpDescriptor)
PLAIN(MPSGraphPooling2DOpDescriptor)
PLAIN(MPSGraphFFTDescriptor)
PLAIN(MPSGraphLSTMDescriptor)
PLAIN(MPSGraphSingleGateRNNDescriptor)
PLAIN(MPSGraphExecutableSerializationDescriptor)

@implementation MPSGraphDevice
+ (instancetype)deviceWithMTLDevice:(id<MTLDevice>)device {
  return [[self new] autorelease];
}
@end

@implementation MPSGraphCompilationDescriptor
- (void)setCompilationCompletionHandler:(MPSGraphCompilationCompletionHandler)handler {
  keep_handler(self, handler);
}
@end

@implementation MPSGraphExecutableExecutionDescriptor
- (void)setScheduledHandler:(MPSGraphExecutableScheduledHandler)handler {
  keep_handler(self, handler);
}
- (void)setCompletionHandler:(MPSGraphExecutableCompletionHandler)handler {
  keep_handler(self, handler);
}
@end

@implementation MPSGraphTensorData
- (instancetype)initWithMTLBuffer:(id<MTLBuffer>)buffer
                            shape:(MPSShape*)shape
                         dataType:(MPSDataType)type {
  [static_cast<id>(self) initWithShape:shape dataType:type];
  state(self).first = buffer;
  const size_t bytes = bytes_of(fields(self));
  if (expect([shape count] > 0 && bytes > 0 && bytes <= buffer.length,
             "a tensor is empty or exceeds its buffer"))
    return self;
  [self release];
  return nil;
}
@end

@implementation MPSGraph
- (void)forwardInvocation:(NSInvocation*)call {
  if (is_injected("exception")) [NSException raise:NSInvalidArgumentException format:@"injected"];
  Json arguments = arguments_of(call);
  const std::vector<std::string> words = keywords([call selector]);
  if (words.back() == "name") arguments.erase(arguments.size() - 1);
  if (words[0].starts_with("scaledDotProduct")) count("fused attentions");
  if (words[0] == "dequantizeTensor") count("dequantisations");
  const bool is_lstm = words[0].starts_with("LSTM"),
             is_list = is_lstm || words[0].starts_with("singleGate");
  const NSUInteger result_count = is_lstm ? 1 + arguments.back().value("produceCell", 0) : 1;
  Tensors results = add_operation(self, [call selector], std::move(arguments), result_count);
  id result = is_list ? results : [results lastObject];
  [call setReturnValue:&result];
}

- (Tensors)ifWithPredicateTensor:(MPSGraphTensor*)predicate
                       thenBlock:(MPSGraphIfThenElseBlock)then
                       elseBlock:(MPSGraphIfThenElseBlock)otherwise
                            name:(NSString*)name {
  const Json first = trace(self, then), second = trace(self, otherwise);
  return add_operation(self, _cmd, {to_json(predicate), first, second}, first["targets"].size());
}

- (MPSGraphExecutable*)compileWithDevice:(MPSGraphDevice*)device
                                   feeds:(MPSGraphTensorShapedTypeDictionary*)feeds
                           targetTensors:(Tensors)targets
                        targetOperations:(NSArray<MPSGraphOperation*>*)operations
                   compilationDescriptor:(MPSGraphCompilationDescriptor*)descriptor {
  NSMutableArray *fed = [NSMutableArray array], *types = [NSMutableArray array];
  for (MPSGraphTensor* tensor in shuffled(state(self).parts.get())) {
    if (![feeds objectForKey:tensor]) continue;
    [fed addObject:tensor];
    [types addObject:[feeds objectForKey:tensor]];
  }
  MPSGraphExecutable* executable = [[MPSGraphExecutable new] autorelease];
  State& own = state(executable);
  own.first = fed;
  own.second = shuffled(targets);
  own.program =
      std::make_shared<Json::binary_t>(Json::to_msgpack({{"feeds", to_json(fed)},
                                                         {"types", to_json(types)},
                                                         {"family", gpu_family()},
                                                         {"operations", state(self).scopes[0]},
                                                         {"targets", to_json(own.second.get())}}));
  finish_compiling(executable, descriptor);
  return executable;
}
@end

// A package is a folder with the program, and a list of the targets that it was written for.
@implementation MPSGraphExecutable
- (Tensors)feedTensors {
  return state(self).first.get();
}
- (Tensors)targetTensors {
  return state(self).second.get();
}

- (NSArray<MPSGraphTensorData*>*)encodeToCommandBuffer:(MPSCommandBuffer*)commands
                                           inputsArray:(NSArray<MPSGraphTensorData*>*)inputs
                                          resultsArray:(NSArray<MPSGraphTensorData*>*)results
                                   executionDescriptor:
                                       (MPSGraphExecutableExecutionDescriptor*)descriptor {
  count("runs");
  std::map<uint8_t*, int> uses;
  for (MPSGraphTensorData* data in inputs) uses[contents(data)] = 1;
  for (MPSGraphTensorData* data in results)
    expect(uses[contents(data)]++ == 0, "a result shares its buffer");
  enqueue(commands.rootCommandBuffer, @[ inputs, results ],
          [=, program = state(self).program, handlers = state(descriptor).handlers] {
            const bool has_run = !is_injected("run error") && run(*program, inputs, results);
            for (const auto& handler : handlers) {
              reinterpret_cast<MPSGraphExecutableCompletionHandler>(handler.get())(
                  results, has_run ? nil : make_error(1, @"the graph did not run"));
            }
          });
  [commands commitAndContinue];
  return results;
}

- (void)serializeToMPSGraphPackageAtURL:(NSURL*)url
                             descriptor:(MPSGraphExecutableSerializationDescriptor*)descriptor {
  if (is_injected("no package")) return;
  const std::filesystem::path folder = [[url path] UTF8String];
  const Json::binary_t& program = *state(self).program;
  create_directory(folder);
  std::ofstream(folder / "manifest.plist",
                fields(descriptor).value("append", 0) ? std::ios::app : std::ios::out)
      << fields(descriptor) << "\n";
  std::ofstream(folder / "program")
      .write(reinterpret_cast<const char*>(program.data()), program.size());
}

- (instancetype)initWithMPSGraphPackageAtURL:(NSURL*)url
                       compilationDescriptor:(MPSGraphCompilationDescriptor*)descriptor {
  std::ifstream file(std::filesystem::path([[url path] UTF8String]) / "program");
  if (!file) {
    [self release];
    return nil;
  }
  state(self).program =
      std::make_shared<Json::binary_t>(std::vector<uint8_t>(std::istreambuf_iterator(file), {}));
  finish_compiling(self, descriptor);
  return self;
}

// Unlike the other kind, it lists its feeds.
- (instancetype)initWithCoreMLPackageAtURL:(NSURL*)url
                     compilationDescriptor:(MPSGraphCompilationDescriptor*)descriptor {
  expect(is_available(_cmd), "this macOS cannot load Core ML packages");
  if (![self initWithMPSGraphPackageAtURL:url compilationDescriptor:descriptor]) return nil;
  const Json program = Json::from_msgpack(*state(self).program);
  for (const Json& type : program["types"]) [state(self).parts.get() addObject:to_type(type)];
  state(self).first = state(self).parts.get();
  return self;
}

- (NSArray<MPSGraphShapedType*>*)getOutputTypesWithDevice:(MPSGraphDevice*)device
                                               inputTypes:(NSArray<MPSGraphType*>*)types
                                    compilationDescriptor:
                                        (MPSGraphCompilationDescriptor*)descriptor {
  Json zeros = to_json(types);
  for (Json& type : zeros) type["bytes"] = Json::binary(std::vector<uint8_t>(bytes_of(type)));
  NSMutableArray* found = [NSMutableArray array];
  for (const Json& result : evaluate(*state(self).program, zeros))
    [found addObject:to_type(result)];
  return found;
}
@end

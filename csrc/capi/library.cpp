// Errors, devices and process-wide settings.
#include "capi/boundary.h"
#include "core/threads.h"
#include "runtime/devices.h"
#include "runtime/jobs.h"
#include "runtime/transfer.h"

using namespace alnico;
using namespace alnico::capi;

namespace {

// Of fixed size, so that reporting a lack of memory needs none.
thread_local char message[2048];

const std::vector<std::string>& device_names() {
  static const auto names = [] {
    std::vector<std::string> result;
    for (Device device : usable_devices()) result.push_back(to_string(device));
    return result;
  }();
  return names;
}

}  // namespace

alnico_status capi::report(std::exception_ptr thrown, const char* where) noexcept {
  static_assert(ALNICO_ERROR_RUNTIME == ALNICO_ERROR_VALUE + static_cast<int>(ErrorKind::runtime));
  const auto say = [&](const char* what, alnico_status status) {
    std::snprintf(message, sizeof(message), "%s: %s", where, what);
    return status;
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Cancelled& error) {
    return say(error.what(), ALNICO_ERROR_CANCELLED);
  } catch (const StatusError& error) {
    return say(error.what(), error.status);
  } catch (const Error& error) {
    return say(error.what(), ALNICO_ERROR_VALUE + static_cast<int>(error.kind()));
  } catch (const std::bad_alloc&) {
    return say("out of memory", ALNICO_ERROR_MEMORY);
  } catch (const std::exception& error) {
    return say(error.what(), ALNICO_ERROR_RUNTIME);
  } catch (...) {
    return say("a callback threw an exception", ALNICO_ERROR_RUNTIME);
  }
}

Device& capi::current_device() {
  thread_local Device device;
  return device;
}

Device capi::usable_device(const char* name) {
  const Device device = parse_device(need_text(name, "device"));
  backend_for(device);
  return device;
}

const char* alnico_last_error() { return message; }
const char* alnico_version() { return ALNICO_VERSION; }

size_t alnico_device_count() {
  return guard_or<size_t>(0, [] { return device_names().size(); });
}

const char* alnico_device_name(size_t index) {
  return index < alnico_device_count() ? device_names()[index].c_str() : nullptr;
}

alnico_status alnico_set_device(const char* device) {
  return guard([&] { current_device() = usable_device(device); });
}

alnico_status alnico_synchronize(const char* device) {
  return guard([&] { synchronize(usable_device(device), true); });
}

alnico_status alnico_set_threads(int count) {
  return guard([&] { set_thread_count(count); });
}

alnico_status alnico_get_threads(int* count) {
  return guard([&] { need(count, "count") = thread_count(); });
}

alnico_status alnico_set_cache_limit(int64_t bytes) {
  return guard([&] { limit_caches(bytes); });
}

void alnico_trim_cache() { guard(trim_devices); }

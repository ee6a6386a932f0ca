// Clang gives Objective-C++ the GNU Objective-C personality, which ignores every C++ `catch`.
#include <unwind.h>

extern "C" {

_Unwind_Reason_Code __gxx_personality_v0(int, _Unwind_Action, _Unwind_Exception_Class,
                                         _Unwind_Exception*, _Unwind_Context*);

[[gnu::visibility("hidden")]] _Unwind_Reason_Code __gnu_objc_personality_v0(
    int version, _Unwind_Action action, _Unwind_Exception_Class kind, _Unwind_Exception* exception,
    _Unwind_Context* context) {
  return __gxx_personality_v0(version, action, kind, exception, context);
}
}

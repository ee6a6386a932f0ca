#include "ops/special.h"

#include "backends/cpu/bind/tiles.h"

// `std::lgamma` writes to a global. Apple's headers declare this one only on request.
#ifdef __APPLE__
extern "C" double lgamma_r(double, int*);
#endif

namespace alnico::cpu {
namespace {

const Registration special_operations = {
    {ops::lgamma, elementwise<kFloat>([]<class T>(T x) {
       int sign;
       return static_cast<T>(lgamma_r(x, &sign));
     })},
};

}  // namespace
}  // namespace alnico::cpu

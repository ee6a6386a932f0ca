// The instructions behind products on the tensor cores.
//
// A warp multiplies a 16x16 matrix by a 16x8 one. In each operand, a lane holds the rows `lane / 4`
// and `lane / 4 + 8`, and in each group of 8 columns the pair that starts at `lane % 4 * 2`.
#pragma once

#include "geometry.cuh"

template <class T>
void multiply_add(float (&c)[4], const uint32 (&a)[4], uint32 b0, uint32 b1) {
  if constexpr (is_same<T, float16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, "
        "{%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

// Float32 numbers as sums of two, of which the tensor cores take 11 bits each.
template <int N>
struct Halves {
  uint32 high[N], low[N];

  explicit Halves(const float (&x)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(high[i]) : "f"(x[i]));
      low[i] = __float_as_uint(x[i] - __uint_as_float(high[i]));
    }
  }
};

// A 16x8 matrix by an 8x8 one. The products with a low half have a sum of their own.
inline void multiply_add(float (&large)[4], float (&small)[4], const Halves<4>& a,
                         const Halves<2>& b) {
  const auto add = [](float (&c)[4], const uint32(&x)[4], const uint32(&y)[2]) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  };
  add(small, a.low, b.high);
  add(large, a.high, b.high);
  add(small, a.high, b.low);
}

template <class T>
uint32 round_pair(float low, float high) {
  uint32 pair;
  if constexpr (is_same<T, float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

inline uint32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Loads four 8x8 matrices from shared memory. Each lane names one of their rows.
template <bool kTransposed>
void load_matrices(uint32 (&b)[4], const void* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

// Starts to copy 16 bytes to shared memory, or to write zeros there without reading.
inline void start_copy(void* target, const void* source, bool or_zeros) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)),
               "l"(source), "r"(or_zeros ? 0 : 16)
               : "memory");
}

// For the whole block.
inline void await_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

// Hopper's products, which four warps make together, and which run beside their other work.
//
// The left operand has 64 rows of 16 elements, and each warp holds 16 rows of the result as in
// tensor_cores.cuh. The tensor cores read the right operand straight from shared memory, and the
// left from there or from registers. Those must be written anew for each product: the assembler of
// CUDA 13.0 overwrites a left operand that a loop keeps in registers.
#pragma once

#include "tensor_cores.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool kHasWarpgroups = true;
#else
constexpr bool kHasWarpgroups = false;
#endif

// A matrix of a half type, as those products want it. It is cut into panels of a few columns, and
// in each row the runs of 16 bytes are permuted, so that neighbouring rows use different banks.
template <class T, int kRows, int kColumns>
struct alignas(1024) SwizzledTile {
  static constexpr int kPanel = kColumns % 64 == 0 ? 64 : kColumns % 32 == 0 ? 32 : 16;
  T at[kColumns / kPanel][kRows][kPanel];

  T* place(int row, int column) {
    const int permutation = row * kPanel / 64 % (kPanel / 8);
    return &at[column / kPanel][row][column % kPanel ^ permutation * 8];
  }

  // How a product finds the part from this element on. The row is a multiple of 8.
  uint64 descriptor(int row, int column) const {
    constexpr uint64 kSwizzle = kPanel == 64 ? 1 : kPanel == 32 ? 2 : 3;
    constexpr uint64 kEightRows = 8 * kPanel * sizeof(T) / 16, kWholePanel = kEightRows * kRows / 8;
    const uint32 offset = ((column / kPanel * kRows + row) * kPanel + column % kPanel) * sizeof(T);
    const uint32 start = shared_address(at) % (1 << 18) / 16 + offset / 16;
    return kSwizzle << 62 | kEightRows << 32 | uint32(kWholePanel << 16) + start;
  }
};

// An instruction names each register, so every width has a statement of its own.
#define EIGHT_SUMS(n)                                                            \
  "+f"(c[n][0]), "+f"(c[n][1]), "+f"(c[n][2]), "+f"(c[n][3]), "+f"(c[n + 1][0]), \
      "+f"(c[n + 1][1]), "+f"(c[n + 1][2]), "+f"(c[n + 1][3])
#define SUMS_16 EIGHT_SUMS(0)
#define SUMS_32 SUMS_16, EIGHT_SUMS(2)
#define SUMS_64 SUMS_32, EIGHT_SUMS(4), EIGHT_SUMS(6)
#define NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define NAMES_32 NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_64 NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define PRODUCT_OF(type, width, rest, ...)                                         \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." type "." type \
               " {" NAMES_##width "}, " rest ";"                                   \
               : SUMS_##width                                                      \
               : __VA_ARGS__)
#define PRODUCT(width, ...)                                                                      \
  if constexpr (kColumns == width && is_same<T, float16>) PRODUCT_OF("f16", width, __VA_ARGS__); \
  if constexpr (kColumns == width && is_same<T, bfloat16>) PRODUCT_OF("bf16", width, __VA_ARGS__)

// Starts c = a @ b.T, or with kAdds, c += a @ b.T, for the descriptors of two tiles.
template <class T, int kColumns, bool kAdds>
void start_product(float (*c)[4], uint64 a, uint64 b) {
  static_assert(kColumns == 32 || kColumns == 64);
  PRODUCT(32, "%16, %17, %18, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int(kAdds)));
  PRODUCT(64, "%32, %33, %34, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int(kAdds)));
}

// Starts c += a @ b, for one panel of a tile.
template <class T, int kColumns>
void start_product(float (*c)[4], const uint32 (&a)[4], uint64 b) {
  PRODUCT(16, "{%8,%9,%10,%11}, %12, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
          "l"(b));
  PRODUCT(32, "{%16,%17,%18,%19}, %20, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
          "l"(b));
  PRODUCT(64, "{%32,%33,%34,%35}, %36, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
          "l"(b));
}

// Keeps the compiler from moving a register's uses across the start or the end of a product.
inline void pin(float& x) { asm volatile("" : "+f"(x)::"memory"); }
inline void pin(uint32& x) { asm volatile("" : "+r"(x)::"memory"); }
template <class T, int N>
void pin(T (&registers)[N]) {
#pragma unroll
  for (T& x : registers) pin(x);
}

// Comes between writing these registers and starting the products that use them.
template <class... Registers>
void prepare_products(Registers&... registers) {
  (pin(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all the products that this warp has committed, which write these registers.
template <class... Registers>
void await_warpgroup(Registers&... registers) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  (pin(registers), ...);
}

// As `await_copies`, for tiles that these products read.
inline void await_copies_for_warpgroup() {
  asm volatile("cp.async.wait_all;\nfence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

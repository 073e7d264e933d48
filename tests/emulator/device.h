// Enough of CUDA to run our kernels, unchanged, on runtime.cpp. With no standard header, a kernel builds quickly.

namespace emulator {

unsigned thread_index(), block_index(), threads_in_block(), blocks_in_grid();
double* dynamic_shared();
void sync_block(), sync_warp(unsigned mask);
unsigned long long exchange(unsigned mask, unsigned long long value, int source);

struct Dimension {
  unsigned x;
};

// NumPy's code for a type, after "." for a value, "*" for a pointer that is read, "&" for one that is written, and "="
// for both.
struct Code {
  char access, kind, size;
};

template <typename T>
constexpr Code code_of(T*, char access) {
  return {access, T(0.5) == T(1) ? 'b' : T(0.5) != T(0) ? 'f' : T(-1) < T(0) ? 'i' : 'u', '0' + sizeof(T)};
}
template <typename T>
constexpr Code code_of(T**, char) { return code_of((T*)nullptr, '&'); }
template <typename T>
constexpr Code code_of(const T**, char) { return code_of((T*)nullptr, '*'); }
template <template <typename> class InOut, typename T>
constexpr Code code_of(InOut<T>*, char) { return code_of((T*)nullptr, '='); }

template <typename... Parameters>
const Code* signature(void (*)(Parameters...)) {
  static constexpr Code codes[] = {code_of((Parameters*)nullptr, '.')..., {}};
  return codes;
}

template <typename... Parameters>
void call(void (*kernel)(Parameters...), void** values) {
  struct InOrder {  // which braces promise, and a call does not
    InOrder(void (*kernel)(Parameters...), Parameters... given) { kernel(given...); }
  };
  InOrder{kernel, *static_cast<Parameters*>(*values++)...};
}

}  // namespace emulator

#define EXPORT_KERNEL(number, ...)                                                               \
  extern "C" const void* signature_##number() { return emulator::signature(&__VA_ARGS__); }      \
  extern "C" void call_##number(void** values) { emulator::call(&__VA_ARGS__, values); }

// Internal linkage, or AddressSanitizer would not guard a template's shared arrays.
#define __global__ static
#define __shared__ static
#define DYNAMIC_SHARED(name) double* const name = emulator::dynamic_shared()
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define threadIdx emulator::Dimension{emulator::thread_index()}
#define blockIdx emulator::Dimension{emulator::block_index()}
#define blockDim emulator::Dimension{emulator::threads_in_block()}
#define gridDim emulator::Dimension{emulator::blocks_in_grid()}

extern "C" double fabs(double), sqrt(double), floor(double), exp(double), exp2(double), log(double), log1p(double),
    sin(double), cos(double), tan(double), asin(double), acos(double), atan(double), atan2(double, double),
    sinh(double), cosh(double), tanh(double), asinh(double), acosh(double), atanh(double), expm1(double),
    pow(double, double), erf(double), erfc(double),
    copysign(double, double), fmax(double, double), fmin(double, double), hypot(double, double),
    fma(double, double, double);

// The compiler fuses products with sums, as NVRTC does, but not through this.
static double rounded(volatile double value) { return value; }
static double __dadd_rn(double a, double b) { return rounded(a) + rounded(b); }
static double __dsub_rn(double a, double b) { return rounded(a) - rounded(b); }
static double __dmul_rn(double a, double b) { return rounded(a * b); }
static double rsqrt(double value) { return 1 / sqrt(value); }
static int __ffs(unsigned bits) { return __builtin_ffs(bits); }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
static long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
// On a GPU atomics order other memory only beside a fence. ThreadSanitizer cannot tell, so here they always do.
static void __threadfence() {}
static int atomicAdd(int* place, int value) { return __atomic_fetch_add(place, value, __ATOMIC_ACQ_REL); }
static void atomicMax(int* place, int value) {
  for (int old = value - 1; old < value;) {
    if (__atomic_compare_exchange_n(place, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;
  }
}
static int atomicExch(int* place, int value) { return __atomic_exchange_n(place, value, __ATOMIC_RELAXED); }
static int atomicCAS(int* place, int expected, int value) {
  __atomic_compare_exchange_n(place, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
static void __syncthreads() { emulator::sync_block(); }
static void __syncwarp(unsigned mask = ~0u) { emulator::sync_warp(mask); }
static unsigned __ballot_sync(unsigned mask, bool vote) { return emulator::exchange(mask, vote, -1); }
static bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }

static double __shfl_sync(unsigned mask, double value, int source, int width = 32) {
  const int lane = threadIdx.x % 32 / width * width + source % width;
  return __longlong_as_double(emulator::exchange(mask, __builtin_bit_cast(unsigned long long, value), lane));
}

static double __shfl_xor_sync(unsigned mask, double value, int bits) {
  return __shfl_sync(mask, value, (threadIdx.x % 32) ^ bits);
}

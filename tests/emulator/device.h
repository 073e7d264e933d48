// Enough of CUDA to run our kernels, unchanged, on a CPU.
//
// Each CUDA thread is a fiber that runs until it must wait for others. ThreadSanitizer is told of the fibers,
// and of exactly the ordering that CUDA promises: barriers order memory, and shuffles do not. Even and odd
// blocks run in two copies of the library, so they have separate shared memory and no order between them.

#include <ucontext.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define IF_TSAN(statement) statement
#else
#define IF_TSAN(statement)
#endif

// The scheduler's own state is shared by all fibers on purpose.
#define UNCHECKED __attribute__((no_sanitize("thread", "address"), noinline))

namespace emulator {

constexpr unsigned LANES = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 17;

struct Barrier {
  unsigned arrived, generation;
  char ordering[2];  // addresses for ThreadSanitizer; a fast thread may be one generation ahead
};

struct Fiber {
  void* resume_at[5];
  void* sanitizer;
  const Barrier* waits_on;
  unsigned waits_for;
  bool exists, running;
};

struct Warp {
  Barrier barrier;
  unsigned long long offered[2][LANES];
};

static Fiber fibers[MOST_THREADS], scheduler;
static Warp warps[MOST_THREADS / LANES];
static Barrier block_barrier;
static unsigned thread, block, block_size, grid_size;
static void (*call_kernel)(void**);
static void** arguments;
static char block_started, block_ended[2], launch_ended;

UNCHECKED static void jump_to(Fiber& to) { __builtin_longjmp(to.resume_at, 1); }

UNCHECKED static void switch_between(Fiber& from, Fiber& to) {
  if (__builtin_setjmp(from.resume_at)) return;
  IF_TSAN(__tsan_switch_to_fiber(to.sanitizer, __tsan_switch_to_fiber_no_sync));
  jump_to(to);
}

UNCHECKED static void wait_at(Barrier& barrier, unsigned members, bool orders_memory) {
  const unsigned generation = barrier.generation;
  IF_TSAN(if (orders_memory) __tsan_release(&barrier.ordering[generation % 2]));
  if (++barrier.arrived == members) barrier.arrived = 0, ++barrier.generation;
  fibers[thread].waits_on = &barrier;
  fibers[thread].waits_for = generation + 1;
  switch_between(fibers[thread], scheduler);
  IF_TSAN(if (orders_memory) __tsan_acquire(&barrier.ordering[generation % 2]));
}

UNCHECKED static void sync_block() { wait_at(block_barrier, block_size, true); }
UNCHECKED static void sync_warp() { wait_at(warps[thread / LANES].barrier, LANES, true); }

// Each lane offers a value. Gives the one from `source`, or with a negative source, a mask of the nonzero ones.
UNCHECKED static unsigned long long exchange(unsigned mask, unsigned long long value, int source) {
  if (mask != 0xffffffffu) std::abort();  // only whole warps are emulated
  Warp& warp = warps[thread / LANES];
  unsigned long long* offered = warp.offered[warp.barrier.generation % 2];
  offered[thread % LANES] = value;
  wait_at(warp.barrier, LANES, false);
  if (source >= 0) return offered[source];
  unsigned ballot = 0;
  for (unsigned lane = 0; lane < LANES; ++lane) ballot |= unsigned(offered[lane] != 0) << lane;
  return ballot;
}

UNCHECKED static void fiber_main() {
  if (!__builtin_setjmp(fibers[thread].resume_at)) jump_to(scheduler);
  while (true) {
    // A block inherits the shared memory of the one before it in this copy.
    const unsigned turn = block / 2 % 2;
    IF_TSAN(__tsan_acquire(&block_started); __tsan_acquire(&block_ended[1 - turn]));
    call_kernel(arguments);
    IF_TSAN(__tsan_release(&block_ended[turn]); __tsan_release(&launch_ended));
    fibers[thread].running = false;
    switch_between(fibers[thread], scheduler);
  }
}

UNCHECKED static void create_fiber() {
  static ucontext_t context;
  fibers[thread].exists = true;
  IF_TSAN(fibers[thread].sanitizer = __tsan_create_fiber(0));
  getcontext(&context);
  context.uc_stack.ss_sp = std::malloc(STACK_BYTES);
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, fiber_main, 0);
  if (!__builtin_setjmp(scheduler.resume_at)) setcontext(&context);
}

// False if some threads wait at a barrier that the others never reach.
UNCHECKED static bool run_block() {
  for (thread = 0; thread < block_size; ++thread) {
    if (!fibers[thread].exists) create_fiber();
    fibers[thread].running = true;
    fibers[thread].waits_on = nullptr;
  }
  for (unsigned left = block_size; left;) {
    bool progressed = false;
    for (thread = 0; thread < block_size; ++thread) {
      Fiber& fiber = fibers[thread];
      if (!fiber.running || (fiber.waits_on && fiber.waits_on->generation != fiber.waits_for)) continue;
      switch_between(scheduler, fiber);
      progressed = true;
      left -= !fiber.running;
    }
    if (!progressed) return false;
  }
  return true;
}

UNCHECKED static bool run_blocks(void (*call)(void**), void** values, unsigned first, unsigned blocks, unsigned threads) {
  call_kernel = call, arguments = values, block_size = threads, grid_size = blocks;
  IF_TSAN(scheduler.sanitizer = __tsan_get_current_fiber(); __tsan_release(&block_started));
  for (block = first; block < blocks; block += 2) {
    if (!run_block()) return false;
  }
  return true;
}

struct Dimension {
  unsigned x;
};
UNCHECKED static Dimension read(const unsigned& value) { return {value}; }

// NumPy's code for the type, with "*" for a pointer that is read, "&" for one that is written, and "=" for both.
template <typename T>
std::string type_code() {
  if constexpr (std::is_class_v<T>) {
    return "=" + type_code<decltype(T::pointer)>().substr(1);
  } else {
    using Value = std::remove_pointer_t<T>;
    const char* access = !std::is_pointer_v<T> ? "" : std::is_const_v<Value> ? "*" : "&";
    const char* kind = std::is_same_v<std::remove_const_t<Value>, bool> ? "b" : std::is_floating_point_v<Value> ? "f" : "i";
    return access + std::string(kind) + std::to_string(sizeof(Value)) + " ";
  }
}

template <auto KERNEL>
struct Entry;

template <typename... Parameters, void (*KERNEL)(Parameters...)>
struct Entry<KERNEL> {
  static const char* signature() {
    static const std::string codes = (type_code<Parameters>() + ...);
    return codes.c_str();
  }
  static void call(void** values) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      KERNEL(*static_cast<Parameters*>(values[I])...);
    }(std::index_sequence_for<Parameters...>{});
  }
};

}  // namespace emulator

// Makes the launch's writes visible to the host. Called once both copies have run their blocks.
extern "C" void finish_launch() { IF_TSAN(__tsan_acquire(&emulator::launch_ended)); }

#define EXPORT_KERNEL(number, ...)                                                               \
  extern "C" const char* signature_##number() { return emulator::Entry<__VA_ARGS__>::signature(); } \
  extern "C" bool run_##number(void** values, unsigned first, unsigned blocks, unsigned threads) {  \
    return emulator::run_blocks(emulator::Entry<__VA_ARGS__>::call, values, first, blocks, threads); \
  }

// Internal linkage, or AddressSanitizer would not guard a template's shared arrays.
#define __global__ static
#define __shared__ static
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define threadIdx emulator::read(emulator::thread)
#define blockIdx emulator::read(emulator::block)
#define blockDim emulator::read(emulator::block_size)
#define gridDim emulator::read(emulator::grid_size)

using std::copysign, std::fabs, std::fmax, std::sqrt;

static double rsqrt(double value) { return 1 / sqrt(value); }
static int __ffs(unsigned bits) { return __builtin_ffs(bits); }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
static long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
static double __dadd_rn(double a, double b) { return a + b; }
static double __dmul_rn(double a, double b) { return a * b; }
// On a GPU atomics order other memory only beside a fence. ThreadSanitizer cannot tell, so here they always do.
static void __threadfence() {}
static int atomicAdd(int* place, int value) { return __atomic_fetch_add(place, value, __ATOMIC_ACQ_REL); }
static int atomicExch(int* place, int value) { return __atomic_exchange_n(place, value, __ATOMIC_RELAXED); }
static int atomicCAS(int* place, int expected, int value) {
  __atomic_compare_exchange_n(place, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
static void __syncthreads() { emulator::sync_block(); }
static void __syncwarp() { emulator::sync_warp(); }
static unsigned __ballot_sync(unsigned mask, bool vote) { return emulator::exchange(mask, vote, -1); }
static bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }

static double __shfl_sync(unsigned mask, double value, int source, int width = emulator::LANES) {
  const int lane = threadIdx.x % emulator::LANES / width * width + source % width;
  return __longlong_as_double(emulator::exchange(mask, __builtin_bit_cast(unsigned long long, value), lane));
}

static double __shfl_xor_sync(unsigned mask, double value, int bits) {
  return __shfl_sync(mask, value, (threadIdx.x % emulator::LANES) ^ bits);
}

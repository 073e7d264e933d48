// A team is the threads that share one task: a single thread, a warp, or a whole block. A kernel written for one
// serves a million tiny tasks as well as one large one.
#include "warp.cuh"

constexpr int STATUS_OK = 0, STATUS_RANK_DEFICIENT = 1, STATUS_NO_DATA = 2, STATUS_TRY_NEXT = 4;

// A parameter that holds values from an earlier launch and is written too. It is passed as a plain pointer.
template <typename T>
struct InOut {
  T* pointer;
  __device__ __forceinline__ operator T*() const { return pointer; }
};

__device__ __forceinline__ Index thread_in_grid() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ Index least_of(Index a, Index b) { return a < b ? a : b; }
__device__ __forceinline__ Index greatest_of(Index a, Index b) { return a < b ? b : a; }
__device__ __forceinline__ double square(double value) { return value * value; }
// Unlike fmax, this keeps a NaN.
__device__ __forceinline__ double at_least(double value, double floor) { return value < floor ? floor : value; }

template <int SIZE>
struct Team {
  static __device__ __forceinline__ int rank() { return threadIdx.x % SIZE; }
  static __device__ __forceinline__ Index task() { return thread_in_grid() / SIZE; }
  static __device__ __forceinline__ Index count() { return (Index)gridDim.x * blockDim.x / SIZE; }
  static __device__ __forceinline__ bool owns(Index i) { return i % SIZE == rank(); }

  static __device__ __forceinline__ void sync() {
    if constexpr (SIZE > WARP) __syncthreads();
    if constexpr (SIZE == WARP) __syncwarp();
  }

  // Every thread gets the same bits, so all of them branch alike on the result.
  template <typename Combine>
  static __device__ __forceinline__ double reduce(double value, Combine combine) {
    if constexpr (SIZE >= WARP) {
#pragma unroll
      for (int bit = 1; bit < WARP; bit *= 2) value = combine(value, __shfl_xor_sync(ALL_LANES, value, bit));
    }
    if constexpr (SIZE > WARP) {
      __shared__ double of_warps[SIZE / WARP];
      __syncthreads();
      if (lane_index() == 0) of_warps[threadIdx.x / WARP] = value;
      __syncthreads();
      value = of_warps[0];
      for (int warp = 1; warp < SIZE / WARP; ++warp) value = combine(value, of_warps[warp]);
    }
    return value;
  }

  static __device__ __forceinline__ double sum(double value) {
    return reduce(value, [](double a, double b) { return __dadd_rn(a, b); });
  }

  static __device__ __forceinline__ double max(double value) {
    return reduce(value, [](double a, double b) { return fmax(a, b); });
  }

  // A thread is given the same indices by every loop, so it may read back what it wrote without a barrier.
  template <typename Visit>
  static __device__ __forceinline__ void each(Index length, Visit visit) {
    for (Index i = rank(), step = SIZE; i < length; i += step) visit(i);
  }

  template <typename Term>
  static __device__ __forceinline__ double sum_of(Index length, Term term) {
    double total = 0;
    each(length, [&](Index i) { total += term(i); });
    return sum(total);
  }

  // Of terms that are not negative.
  template <typename Term>
  static __device__ __forceinline__ double max_of(Index length, Term term) {
    double top = 0;
    each(length, [&](Index i) { top = fmax(top, term(i)); });
    return max(top);
  }

  template <typename Test>
  static __device__ __forceinline__ bool all_of(Index length, Test test) {
    return sum_of(length, [&](Index i) { return test(i) ? 0.0 : 1.0; }) == 0;
  }
};

// One noise for all of the design's columns, or one for each.
struct ColumnNoise {
  const double* each;
  double all;
  __device__ __forceinline__ double operator[](Index j) const { return each ? each[j] : all; }
};

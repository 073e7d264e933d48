// Cholesky factors, their inverses and solves with them, by a team, on matrices in global memory.
#include "team.cuh"

struct Matrix {
  double* entries;
  Index width;
  __device__ __forceinline__ double& operator()(Index i, Index j) const { return entries[i * width + j]; }
};

// A pivot that is not positive leaves NaN or an infinity. Scaling the columns first would change no rounding.
template <typename Threads, typename Entry>
__device__ __forceinline__ void factor_into(Matrix upper, Index p, Entry entry) {
  for (Index j = 0; j < p; ++j) {
    Threads::each(p, [&](Index c) {
      double pivot = entry(j, j), value = c < j ? 0.0 : entry(j, c);
      for (Index i = 0; c >= j && i < j; ++i) pivot -= square(upper(i, j)), value -= upper(i, j) * upper(i, c);
      upper(j, c) = c < j ? 0.0 : value / sqrt(pivot);
    });
    Threads::sync();
  }
}

template <typename Threads>
__device__ __forceinline__ void invert_into(Matrix inverse, Matrix upper, Index p) {
  Threads::each(p, [&](Index c) {
    for (Index i = p - 1; i >= 0; --i) {
      double value = i == c;
      for (Index l = i + 1; l <= c; ++l) value -= upper(i, l) * inverse(l, c);
      inverse(i, c) = i > c ? 0.0 : value / upper(i, i);
    }
  });
  Threads::sync();
}

__device__ __forceinline__ double row_squares(const double* row, Index length) {
  double total = 0;
  for (Index j = 0; j < length; ++j) total += square(row[j]);
  return total;
}

// In place, where b(i) is a reference to entry i. A thread touches only the entries that it owns.
template <typename Threads, typename Vector>
__device__ __forceinline__ void solve_upper(const double* upper, Index width, Index p, Vector b) {
  for (Index j = p - 1; j >= 0; --j) {
    const double known = Threads::sum_of(p, [&](Index i) { return i > j ? upper[j * width + i] * b(i) : 0.0; });
    if (Threads::owns(j)) b(j) = (b(j) - known) / upper[j * width + j];
  }
}

// The same for upper^T * upper.
template <typename Threads, typename Vector>
__device__ __forceinline__ void solve_factored(const double* upper, Index p, Vector b) {
  for (Index j = 0; j < p; ++j) {
    const double known = Threads::sum_of(j, [&](Index i) { return upper[i * p + j] * b(i); });
    if (Threads::owns(j)) b(j) = (b(j) - known) / upper[j * p + j];
  }
  solve_upper<Threads>(upper, p, p, b);
}

// The root of the inverse's entry for the intercept. `root` is (p, columns), and `share` is 1 / the weight, or 0.
template <typename Threads, typename Mean>
__device__ __forceinline__ double spread_at_origin(const double* root, Index p, Index columns, double share,
                                                   Mean mean) {
  return sqrt(share + Threads::sum_of(columns, [&](Index c) {
                double whitened = 0;
                for (Index j = 0; j < p; ++j) whitened += mean(j) * root[j * columns + c];
                return square(whitened);
              }));
}

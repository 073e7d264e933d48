// One matrix's Cholesky factor, its inverse and a bound on its condition, by one block. portable.py defines them.
#include "../triangles.cuh"

constexpr int THREADS = 256;

__global__ void __launch_bounds__(THREADS)
    whiten(const double* gram, Index p, double least_size, double* upper_out, double* inverse_out, double* bound) {
  using Threads = Team<THREADS>;
  const Matrix upper{upper_out, p}, inverse{inverse_out, p};
  factor_into<Threads>(upper, p, [&](Index i, Index j) { return gram[i * p + j]; });
  invert_into<Threads>(inverse, upper, p);
  const double inflation = Threads::sum_of(p, [&](Index j) {
    return sqrt(gram[j * p + j]) > least_size ? row_squares(&inverse(j, 0), p) * gram[j * p + j] : not_a_number();
  });
  if (threadIdx.x == 0) *bound = inflation - double(p - 2);
}

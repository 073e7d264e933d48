// Cyclic Jacobi eigendecomposition of small symmetric matrices: one thread per matrix, all in registers.

#include "../warp.cuh"

template <int P>
struct Jacobi {
  double a[P][P];        // only the upper triangle is used
  double vectors[P][P];  // as rows

  __device__ __forceinline__ double& entry(int i, int j) { return i < j ? a[i][j] : a[j][i]; }

  // Zero a[i][j] by the smaller of the two rotations that do so.
  __device__ __forceinline__ void rotate(int i, int j) {
    const double off = a[i][j], half_gap = 0.5 * (a[j][j] - a[i][i]);
    const double denominator = half_gap + copysign(sqrt(half_gap * half_gap + off * off), half_gap);
    const double tangent = fabs(off) > EPS * EPS ? off / denominator : 0.0;
    const double cosine = rsqrt(1 + tangent * tangent), sine = tangent * cosine;
    auto turn = [&](double& u, double& v) {
      const double old = u;
      u = cosine * old - sine * v, v = sine * old + cosine * v;
    };
    a[i][i] -= tangent * off, a[j][j] += tangent * off, a[i][j] = 0;
#pragma unroll
    for (int k = 0; k < P; ++k) {
      if (k != i && k != j) turn(entry(i, k), entry(j, k));
      turn(vectors[i][k], vectors[j][k]);
    }
  }

  __device__ __forceinline__ void put_larger_first(int i, int j) {
    const bool swaps = a[i][i] < a[j][j];
    auto order = [&](double& u, double& v) {
      const double old = u;
      u = swaps ? v : old, v = swaps ? old : v;
    };
    order(a[i][i], a[j][j]);
#pragma unroll
    for (int k = 0; k < P; ++k) order(vectors[i][k], vectors[j][k]);
  }
};

// Call visit(i, j) for each i < j, with both known at compile time so that the matrices stay in registers.
template <int P, typename Visit>
__device__ __forceinline__ void for_each_pair(Visit visit) {
#pragma unroll
  for (int i = 0; i < P; ++i) {
#pragma unroll
    for (int j = 0; j < P; ++j) {
      if (i < j) visit(i, j);
    }
  }
}

template <int P>
__global__ void __launch_bounds__(128)
    jacobi_eigh(const double* matrices, Index member_stride, Index row_stride, Index column_stride, Index members,
                Index count, Index most_sweeps, double sign_tie, double* values, double* vectors) {
  const Index member = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (member >= members) return;
  Jacobi<P> state;
  double largest = SMALLEST_NORMAL;
  bool finite = true;
#pragma unroll
  for (int i = 0; i < P; ++i) {
#pragma unroll
    for (int j = 0; j < P; ++j) {
      state.a[i][j] = matrices[member * member_stride + i * row_stride + j * column_stride];
      state.vectors[i][j] = i == j;
      finite = finite && is_finite(state.a[i][j]);
      largest = fmax(largest, fabs(state.a[i][j]));
    }
  }
  const double shrink = 1 / largest;
#pragma unroll
  for (int i = 0; i < P; ++i) {
#pragma unroll
    for (int j = 0; j < P; ++j) state.a[i][j] = finite ? state.a[i][j] * shrink : 0.0;
  }

  for (int sweep = 0; sweep < most_sweeps; ++sweep) {
    double off_diagonal = 0;
    for_each_pair<P>([&](int i, int j) { off_diagonal += state.a[i][j] * state.a[i][j]; });
    if (off_diagonal <= EPS * EPS / 16) break;
    for_each_pair<P>([&](int i, int j) { state.rotate(i, j); });
  }
  for_each_pair<P>([&](int i, int j) { state.put_larger_first(i, j); });

#pragma unroll
  for (int i = 0; i < P; ++i) {
    values[member * P + i] = finite ? state.a[i][i] * largest : not_a_number();
    double top = 0, leader = 0;
#pragma unroll
    for (int k = 0; k < P; ++k) top = fmax(top, fabs(state.vectors[i][k]));
#pragma unroll
    for (int k = P - 1; k >= 0; --k) {
      if (fabs(state.vectors[i][k]) >= (1 - sign_tie) * top) leader = state.vectors[i][k];
    }
#pragma unroll
    for (int k = 0; k < P; ++k) {
      if (i < count) vectors[(member * count + i) * P + k] = leader < 0 ? -state.vectors[i][k] : state.vectors[i][k];
    }
  }
}

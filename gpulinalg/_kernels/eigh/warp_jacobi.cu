// Cyclic Jacobi eigendecomposition of symmetric matrices of up to P columns: a warp for each, in shared memory.
#include "../team.cuh"

constexpr int WARPS_PER_BLOCK = 2;

template <int P>
__global__ void __launch_bounds__(WARPS_PER_BLOCK* WARP)
    warp_jacobi_eigh(const double* matrices, Index member_stride, Index row_stride, Index column_stride, Index members,
                     Index count, Index most_sweeps, double sign_tie, double* values, double* vectors, Index p) {
  using Lanes = Team<WARP>;
  __shared__ double of_block[WARPS_PER_BLOCK][2][P][P + 1];  // padded to spread a column over the banks
  auto &a = of_block[threadIdx.x / WARP][0], &rows = of_block[threadIdx.x / WARP][1];
  const Index member = Lanes::task();
  if (member >= members) return;
  const int own = lane_index();
  const bool is_column = own < p;

  double largest = SMALLEST_NORMAL;
  const bool finite = Lanes::all_of(p, [&](Index) {
    bool passes = true;
    for (int i = 0; i < p; ++i) {
      a[i][own] =
          matrices[member * member_stride + least_of(i, own) * row_stride + greatest_of(i, own) * column_stride];
      passes = passes && is_finite(a[i][own]), largest = fmax(largest, fabs(a[i][own]));
    }
    return passes;
  });
  largest = Lanes::max(largest);
  for (int i = 0; is_column && i < p; ++i) a[i][own] = finite ? a[i][own] / largest : 0.0, rows[i][own] = i == own;
  __syncwarp();

  bool rotated = true;
  for (int sweep = 0; rotated && sweep < most_sweeps; ++sweep) {
    rotated = false;
    for (int i = 0; i < p; ++i) {
      for (int j = i + 1; j < p; ++j) {
        const double off = a[i][j], half_gap = 0.5 * (a[j][j] - a[i][i]);
        if (fabs(off) * p <= EPS / 4) continue;
        const double tangent = off / (half_gap + copysign(sqrt(square(half_gap) + square(off)), half_gap));
        // As small changes to the old values, so that the many slight rotations do not make the lengths drift.
        const double cosine = rsqrt(1 + square(tangent)), sine = tangent * cosine, half = sine / (1 + cosine);
        auto turn = [&](double& u, double& v) {
          const double old = u;
          u -= sine * (v + half * old), v += sine * (old - half * v);
        };
        __syncwarp();
        if (is_column) turn(rows[i][own], rows[j][own]);
        if (own == i) a[i][i] -= tangent * off, a[j][j] += tangent * off, a[i][j] = a[j][i] = 0;
        if (is_column && own != i && own != j) turn(a[i][own], a[j][own]), a[own][i] = a[i][own], a[own][j] = a[j][own];
        __syncwarp();
        rotated = true;
      }
    }
  }

  if (!is_column) return;
  int place = 0;
  double top = 0, leader = 0;
  for (int i = 0; i < p; ++i) {
    place += a[i][i] > a[own][own] || (a[i][i] == a[own][own] && i < own), top = fmax(top, fabs(rows[own][i]));
  }
  for (int i = p - 1; i >= 0; --i) {
    if (fabs(rows[own][i]) >= (1 - sign_tie) * top) leader = rows[own][i];
  }
  values[member * p + place] = finite ? a[own][own] * largest : not_a_number();
  for (int i = 0; place < count && i < p; ++i) {
    vectors[(member * count + place) * p + i] = leader < 0 ? -rows[own][i] : rows[own][i];
  }
}

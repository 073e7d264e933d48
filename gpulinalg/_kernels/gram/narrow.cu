// Sums of products for up to 32 columns and one target: a warp for each segment of each member's rows.

#include "../rows.cuh"

// `sums` is (members, segments, m + 1, m + 1): the products of [x | y | 1] - shift, where y has m - p columns.
// All segments of a member use the same shift, so that their sums simply add.
template <typename T, int TILES, bool WEIGHTED>
__global__ void __launch_bounds__(128, TILES == 1 ? 6 : 3)
    narrow_sums(const T* x, Index x_member, Index x_row, Index x_column, const T* y, Index y_member, Index y_row,
                const double* weights, Index weight_member, Index weight_row, Index members, Index n, Index columns,
                Index segments, Index segment_rows, Index centre, double* shift_out, double* sums_out) {
  const Index task = warp_in_grid();
  const Index member = segments == 1 ? task : task / segments, segment = task - member * segments;
  if (member >= members) return;
  const int p = int(columns), m = p + (y != nullptr), size = m + 1;
  const Rows<T> rows{x + member * x_member, x_row, x_column, y + member * y_member, y_row,
                     weights + member * weight_member, weight_row, n, p, false};
  const Index begin = segment * segment_rows, end = begin + segment_rows < n ? begin + segment_rows : n;
  const Shift<T, TILES> shift = find_shift<T, TILES, WEIGHTED>(rows, centre);
  const RowSums<TILES> sums = sum_rows<T, TILES, WEIGHTED>(rows, shift, begin, end);

  double* out = sums_out + task * size * size;
  auto store_both = [&](int i, int j, double value) { out[i * size + j] = out[j * size + i] = value; };
  for_each_product(sums, [&](int i, int j, double value) {
    if (i < p && j < p) out[i * size + j] = value;
  });
#pragma unroll
  for (int t = 0; t < TILES; ++t) {
    const int column = 8 * t + fragment_column();
    if (column < p && fragment_row() == 0) {
      store_both(column, m, sums.linear[t]);
      if (y) store_both(column, p, sums.with_target[t]);
      if (segment == 0) shift_out[member * m + column] = shift.x[t];
    }
  }
  if (lane_index() == 0) {
    out[m * size + m] = sums.weight;
    if (y) out[p * size + p] = sums.target_squares, store_both(p, m, sums.target);
    if (y && segment == 0) shift_out[member * m + p] = shift.y;
  }
}

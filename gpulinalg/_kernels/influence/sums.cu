// Row and column sums of magnitudes in one read: a warp for each tile of the matrix.
//
// Tiles write partial sums instead of adding atomically, so that the result is the same on every run and
// equal columns get equal scores.

#include "../warp.cuh"

constexpr int COLUMNS_PER_LANE = 8, TILE_COLUMNS = COLUMNS_PER_LANE * WARP;

// `by_row` is (column tiles, m) and `by_column` is (row tiles, n).
template <typename T>
__global__ void __launch_bounds__(128, 6)
    magnitude_sums(const T* a, Index row_stride, Index column_stride, Index m, Index n, Index tile_rows,
                   Index squared, double scale, double* by_row, double* by_column) {
  constexpr int AHEAD = 2;  // rows loaded before the first is used, to keep the memory busy
  const Index column_tiles = (n + TILE_COLUMNS - 1) / TILE_COLUMNS;
  const Index row_tile = warp_in_grid() / column_tiles, column_tile = warp_in_grid() % column_tiles;
  const Index begin = row_tile * tile_rows, end = begin + tile_rows < m ? begin + tile_rows : m;
  if (begin >= m) return;
  const Index first_column = column_tile * TILE_COLUMNS + lane_index();
  const int columns_left = n - first_column < TILE_COLUMNS ? int(n - first_column) : TILE_COLUMNS;

  double column_sums[COLUMNS_PER_LANE] = {};
  for (Index row = begin; row < end; row += AHEAD) {
    T loaded[AHEAD][COLUMNS_PER_LANE];
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) {
      const T* start = a + (row + i) * row_stride + first_column * column_stride;
#pragma unroll
      for (int j = 0; j < COLUMNS_PER_LANE; ++j) {
        loaded[i][j] = row + i < end && j * WARP < columns_left ? start[j * WARP * column_stride] : T(0);
      }
    }
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) {
      double row_sum = 0;
#pragma unroll
      for (int j = 0; j < COLUMNS_PER_LANE; ++j) {
        const double magnitude = fabs(double(loaded[i][j])) * scale, factor = squared ? magnitude : 1.0;
        row_sum += magnitude * factor, column_sums[j] += magnitude * factor;
      }
      row_sum = sum_across<1, WARP>(row_sum);
      if (lane_index() == 0 && row + i < end) by_row[column_tile * m + row + i] = row_sum;
    }
  }
#pragma unroll
  for (int j = 0; j < COLUMNS_PER_LANE; ++j) {
    if (j * WARP < columns_left) by_column[row_tile * n + first_column + j * WARP] = column_sums[j];
  }
}

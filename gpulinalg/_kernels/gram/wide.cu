// Sums of products for up to 128 columns and 7 targets, in float64 on the tensor cores: a block for each
// segment of each member's rows.
//
// The block shifts a few rows at a time into shared memory. The columns of x there form four panels of 32,
// and each of ten warps owns one pair of panels. The targets and a column of ones form one more tile, which
// the warps on the diagonal multiply in the time that symmetry saves them.

#include "../warp.cuh"

constexpr int PANEL = 32, PANEL_TILES = PANEL / 8, PANELS = 4, WARPS = PANELS * (PANELS + 1) / 2;
constexpr int EXTRAS = PANELS * PANEL, ONES = EXTRAS + 7;  // where the last tile starts, and its last column
constexpr int STAGED_ROWS = 16, ROWS_PER_THREAD = STAGED_ROWS / 2;
constexpr int STAGED_WIDTH = EXTRAS + 12;  // padded so that a fragment touches each bank equally

// Two threads share each staged column, and take alternate rows.
template <typename T, bool WEIGHTED>
struct Stager {
  const T* next;  // null for the column of ones and for padding
  Index row_stride;
  const double* next_weight;
  Index weight_stride;
  Index rows_left;  // from this thread's next row on
  double shift;
  int column, phase;
  T loaded[ROWS_PER_THREAD];

  __device__ __forceinline__ void load() {
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) {
      loaded[i] = next && 2 * i < rows_left ? next[2 * i * row_stride] : T(column == ONES && 2 * i < rows_left ? 1 : shift);
    }
    if (next) next += STAGED_ROWS * row_stride;
  }

  __device__ __forceinline__ void store(double (&staged)[STAGED_ROWS][STAGED_WIDTH]) {
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) {
      double value = double(loaded[i]) - shift;
      if (WEIGHTED) {
        const double weight = 2 * i < rows_left ? next_weight[2 * i * weight_stride] : 0.0;
        value = weight != 0 ? value * weight : 0.0;
      }
      staged[2 * i + phase][column] = value;
    }
    rows_left -= STAGED_ROWS;
    if (WEIGHTED) next_weight += STAGED_ROWS * weight_stride;
  }
};

// `roots` holds the square roots of the weights. `shift` is (members, m) and exact in T. `sums` is
// (members, segments, m + 1, m + 1): the products of [x | y | 1] - shift.
template <typename T, bool WEIGHTED>
__global__ void __launch_bounds__(WARPS* WARP, 1)
    wide_sums(const T* x, Index x_member, Index x_row, Index x_column, const T* y, Index y_member, Index y_row,
              Index y_column, const double* roots, Index root_member, Index root_row, Index n, Index columns,
              Index targets, Index segments, Index segment_rows, const double* shift, double* sums) {
  __shared__ double staged[2][STAGED_ROWS][STAGED_WIDTH];
  const int p = int(columns), m = p + int(targets), size = m + 1;
  const Index member = blockIdx.x / segments, begin = blockIdx.x % segments * segment_rows;
  const Index rows = begin + segment_rows < n ? segment_rows : n - begin;
  // A staged column's place in [x | y | 1], or -1 for padding.
  auto place = [&](int column) {
    if (column < EXTRAS) return column < p ? column : -1;
    return column == ONES ? m : column - EXTRAS + p < m ? column - EXTRAS + p : -1;
  };

  const int thread = threadIdx.x;
  const bool stages = thread < 2 * (ONES + 1);
  Stager<T, WEIGHTED> stager = {};
  stager.column = thread < 2 * EXTRAS ? thread % EXTRAS : EXTRAS + thread % 8;
  stager.phase = thread < 2 * EXTRAS ? thread / EXTRAS : thread / 8 % 2;
  stager.rows_left = rows - stager.phase;
  stager.next_weight = roots + member * root_member + (begin + stager.phase) * root_row;
  stager.weight_stride = root_row;
  if (const int own = place(stager.column); own >= 0 && own < m) {
    stager.row_stride = own < p ? x_row : y_row;
    stager.next = (own < p ? x + member * x_member + own * x_column : y + member * y_member + (own - p) * y_column) +
                  (begin + stager.phase) * stager.row_stride;
    stager.shift = shift[member * m + own];
  }

  // Pairs of panels in the order (0,0), (0,1), (1,1), (0,2), ...
  const int warp = thread / WARP, right_panel = (warp >= 1) + (warp >= 3) + (warp >= 6);
  const int left = PANEL * (warp - right_panel * (right_panel + 1) / 2), right = PANEL * right_panel;
  // On the diagonal, the tiles below it are free: they take the products with the last tile.
  double tiles[PANEL_TILES][PANEL_TILES][2] = {};
  double(&extras_squared)[2] = tiles[1][0];

  auto stage = [&](int buffer) {
    if (stages) stager.store(staged[buffer]), stager.load();
  };
  // One warp on each scheduler stages the next rows first and multiplies after, and the others the other way
  // round, so that the tensor cores always have work.
  const bool stages_first = warp / 4 == 1;
  if (stages) stager.load();
  stage(0);
  int buffer = 0;
  for (Index done = 0; done < rows; done += STAGED_ROWS, buffer ^= 1) {
    // One barrier is enough: between two of them, one buffer is only read and the other only written.
    __syncthreads();
    if (stages_first) stage(buffer ^ 1);
    // Without tensor cores, the shuffles of unrolled steps would spill registers.
#pragma unroll(HAS_TENSOR_CORES ? STAGED_ROWS / 4 : 1)
    for (int step = 0; step < STAGED_ROWS && right < p; step += 4) {
      const double* fragment = &staged[buffer][step + fragment_row()][fragment_column()];
      double a[PANEL_TILES];
#pragma unroll
      for (int t = 0; t < PANEL_TILES; ++t) a[t] = fragment[left + 8 * t];
      if (left == right) {
        const double extras = fragment[EXTRAS];
        add_upper_products(tiles, a, a);
        add_two_products(tiles[2][0], tiles[3][0], a[0], a[1], extras);
        add_two_products(tiles[2][1], tiles[3][1], a[2], a[3], extras);
        if (warp == 0) add_product(extras_squared, extras, extras);
      } else {
#pragma unroll
        for (int j = 0; j < PANEL_TILES; ++j) {
          const double b = fragment[right + 8 * j];
          add_two_products(tiles[0][j], tiles[1][j], a[0], a[1], b);
          add_two_products(tiles[2][j], tiles[3][j], a[2], a[3], b);
        }
      }
    }
    if (!stages_first) stage(buffer ^ 1);
  }

  double* out = sums + (Index)blockIdx.x * size * size;
  auto store = [&](const double(&tile)[2], int first_row, int first_column) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int i = place(first_row + fragment_column()), j = place(first_column + 2 * fragment_row() + half);
      if (0 <= i && i <= j) out[i * size + j] = out[j * size + i] = tile[half];
    }
  };
#pragma unroll
  for (int i = 0; i < PANEL_TILES; ++i) {
#pragma unroll
    for (int j = 0; j < PANEL_TILES; ++j) {
      if (left != right || i <= j) store(tiles[i][j], left + 8 * i, right + 8 * j);
    }
    if (left == right) store(tiles[2 + i % 2][i / 2], left + 8 * i, EXTRAS);
  }
  if (warp == 0) store(extras_squared, EXTRAS, EXTRAS);
}

// The rows of hard members to scaled triangles of [1 | x | y], in two passes. A warp takes one part of one member.
#include "householder.cuh"

// What some rows hold of one column, and of the weights. A bad value leaves the mean or the total not finite.
struct Extent {
  double largest, mean, count, total, free, least_weight, greatest_weight;

  __device__ __forceinline__ void merge(const Extent& other) {
    if (!other.count) return;
    const double sum = total + other.total, share = other.total / sum;
    largest = fmax(largest, other.largest), mean += (other.mean - mean) * share;
    free = free * (total / sum) + (other.free + 2 * total) * share;
    least_weight = count ? fmin(least_weight, other.least_weight) : other.least_weight;
    greatest_weight = fmax(greatest_weight, other.greatest_weight), count += other.count, total = sum;
  }
};

__device__ __forceinline__ double power_of_two_near(double size) {
  return size > 0 ? fmax(__longlong_as_double(__double_as_longlong(size) & 0x7ff0000000000000LL), SMALLEST_NORMAL)
                  : 1.0;
}

// `extents` is (members, parts, m, 7).
template <typename T>
__global__ void __launch_bounds__(128)
    find_extents(TABLE_PARAMETERS(T), Index parts, Index least_rows, double* extents) {
  OPEN_TABLE(T);
  const Index job = Lanes::task();
  if (job / parts >= members) return;
  const Member<T> rows = rows_of(job / parts).part(job % parts, parts, least_rows);
  Lanes::each(p + k, [&](Index j) {
    Extent own = {};
    for (Index row = rows.begin; row < rows.end; ++row) {
      const double weight = rows.weight(row), value = rows.at(row, j);
      own.merge({fabs(value), value, double(weight != 0), weight, 0, weight, weight});
    }
    reinterpret_cast<Extent*>(extents)[job * (p + k) + j] = own;
  });
}

// With q = p + centre and w = q + k, `triangles` is (members, parts, q + 1, w), and `tiles` is
// (members, parts, TILE_ROWS + 2, w). All parts of a member have the same scales and shift, which the first writes out.
template <typename T>
__global__ void __launch_bounds__(128)
    fold_rows(TABLE_PARAMETERS(T), Index parts, Index least_rows, Index centre, Index min_nobs, double root_alpha,
              double stiff_ratio, const double* extents, double* tiles, double* triangles, int* outcome, double* count,
              double* weight, double* free_weight, double* shift, double* x_scale, double* y_scale,
              double* root_weight) {
  OPEN_TABLE(T);
  const Index job = Lanes::task(), member = job / parts, m = p + k, q = p + centre, w = q + k;
  if (member >= members) return;
  const Member<T> rows = rows_of(member).part(job % parts, parts, least_rows);
  const Matrix tile{tiles + job * (TILE_ROWS + 2) * w, w}, triangle{triangles + job * (q + 1) * w, w};
  auto extent_of = [&](Index j) {
    Extent whole = {};
    for (Index part = 0; part < parts; ++part) {
      whole.merge(reinterpret_cast<const Extent*>(extents)[(member * parts + part) * m + j]);
    }
    return whole;
  };

  const Extent all = extent_of(0);
  const double root = power_of_two_near(sqrt(all.greatest_weight));
  const bool writes = job % parts == 0;
  const bool finite = Lanes::all_of(w, [&](Index c) {
    for (Index i = 0; i <= q; ++i) triangle(i, c) = 0;
    const Index j = c - centre;
    if (j < 0) return is_finite(all.free);
    const Extent own = extent_of(j);
    const double scale = power_of_two_near(j < p ? fmax(own.largest, root_alpha / root) : own.largest);
    tile(TILE_ROWS, c) = 1 / scale, tile(TILE_ROWS + 1, c) = centre ? own.mean / scale : 0.0;
    if (writes) (j < p ? x_scale[member * p + j] : y_scale[member * k + j - p]) = scale;
    if (writes) shift[member * m + j] = tile(TILE_ROWS + 1, c);
    return is_finite(own.mean) && is_finite(own.free) && is_finite(scale);
  });
  const bool usable = finite && is_finite(all.total) && !(all.greatest_weight / stiff_ratio > all.least_weight);
  if (writes && lane_index() == 0) {
    outcome[member] = !usable ? STATUS_TRY_NEXT : all.count < min_nobs ? STATUS_NO_DATA : STATUS_OK;
    count[member] = all.count, root_weight[member] = root;
    weight[member] = all.total / root / root, free_weight[member] = all.free / root / root;
  }

  for (Index first = rows.begin; usable && first < rows.end; first += TILE_ROWS) {
    const Index length = least_of(TILE_ROWS, rows.end - first);
    Lanes::each(w, [&](Index c) {
      for (Index i = 0; i < length; ++i) {
        const double own_weight = rows.weight(first + i);
        const double value =
            c < centre ? 1.0 : rows.at(first + i, c - centre) * tile(TILE_ROWS, c) - tile(TILE_ROWS + 1, c);
        tile(i, c) = own_weight == 0 ? 0.0 : weights || times ? value * sqrt(own_weight / root / root) : value;
      }
    });
    absorb(triangle, tile, length, q);
  }
}

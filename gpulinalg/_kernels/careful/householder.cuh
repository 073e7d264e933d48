// Orthogonal transformations by one warp, whose lanes each own some of the columns.
#include "../table.cuh"

using Lanes = Team<WARP>;

constexpr int TILE_ROWS = 32;
// Columns are scaled to about 1, so squares below this are far below any noise. Dividing by them could overflow.
constexpr double VANISHING = 1e-280;

// Fold a tile's rows into a triangle of q rows. Row q of it sums the squares that are left in the later columns.
// The diagonal stays positive, so that a small tile makes a small change, and rounds the triangle only once.
__device__ __forceinline__ void absorb(Matrix triangle, Matrix tile, Index rows, Index q) {
  for (Index j = 0; j < q; ++j) {
    __syncwarp();
    double squares = 0;
    for (Index i = 0; i < rows; ++i) squares += square(tile(i, j));
    if (squares < VANISHING) continue;
    const double old = triangle(j, j), pivot = sqrt(square(old) + squares), head = -squares / (old + pivot);
    __syncwarp();
    Lanes::each(triangle.width, [&](Index c) {
      if (c == j) triangle(j, j) = pivot;
      if (c <= j) return;
      double product = head * triangle(j, c);
      for (Index i = 0; i < rows; ++i) product += tile(i, j) * tile(i, c);
      const double factor = product / (pivot * head);
      triangle(j, c) += factor * head;
      for (Index i = 0; i < rows; ++i) tile(i, c) += factor * tile(i, j);
    });
  }
  Lanes::each(triangle.width, [&](Index c) {
    for (Index i = 0; c >= q && i < rows; ++i) triangle(q, c) += square(tile(i, c));
  });
  __syncwarp();
}

// Jacobi's method: rotate p rows until their first p columns are orthogonal. The later columns turn with them.
// Each column keeps its own digits, however small it is. A row whose squares are `negligible` is left alone.
__device__ __forceinline__ bool orthogonalise_rows(Matrix a, Index p, double negligible) {
  constexpr int MOST_SWEEPS = 60;
  bool rotated = true;
  for (int sweep = 0; rotated && sweep < MOST_SWEEPS; ++sweep) {
    rotated = false;
    for (Index i = 0; i < p; ++i) {
      for (Index j = i + 1; j < p; ++j) {
        const double first = Lanes::sum_of(p, [&](Index c) { return square(a(i, c)); });
        if (first <= negligible) break;
        const double second = Lanes::sum_of(p, [&](Index c) { return square(a(j, c)); });
        if (second <= negligible) continue;
        const double product = Lanes::sum_of(p, [&](Index c) { return a(i, c) * a(j, c); });
        if (fabs(product) <= 4 * EPS * sqrt(first) * sqrt(second)) continue;
        const double half_gap = 0.5 * (second - first);
        const double tangent = product / (half_gap + copysign(hypot(half_gap, product), half_gap));
        const double cosine = rsqrt(1 + square(tangent)), sine = tangent * cosine;
        Lanes::each(a.width, [&](Index c) {
          const double old = a(i, c);
          a(i, c) = cosine * old - sine * a(j, c), a(j, c) = sine * old + cosine * a(j, c);
        });
        rotated = true;
      }
    }
  }
  __syncwarp();
  return !rotated;
}

// From a member's triangles to its rank and its shortest solution, by one warp. The solvers qr and svd define it.
#include "householder.cuh"

// A row this small, in units of the noise, is a millionth of what could count towards the rank.
constexpr double NEGLIGIBLE_SQUARES = 1e-12;
// Dependent columns whose units differ by more than this are left to the next solver. Within it, each sweep of
// projections gains at least seven digits.
constexpr double LEAST_UNIT = 1e-8;
constexpr int PROJECTION_SWEEPS = 3;
// A penalty may scale a column down. Below this its squares come too near to vanishing.
constexpr double LEAST_PENALISED_SIZE = 1e-100;

// In the triangle's units, with the p + k columns of [r | rhs].
struct System {
  Matrix r, root;
  Index p, k;
  const double *mean, *squares, *noise;
  double weight;
  double* unknowns;  // (k, p + 1, 2): the coefficients and the intercept, each in two parts

  __device__ __forceinline__ double& unknown(Index t, Index j) const { return unknowns[2 * (t * (p + 1) + j)]; }
  __device__ __forceinline__ bool varies(Index j) const { return sqrt(squares[j]) > noise[j]; }
};

struct Thresholds {
  double least_null_share, most_null_share, misfit;
};

// Gives the rank, or -1 for a member that is beyond it. `vt` and `equations` are (p, p + k), and `room` is (4, p).
__device__ __forceinline__ int solve_shortest(const System& s, const double* x_scale, Thresholds limits, Matrix vt,
                                              Matrix equations, Matrix room, bool* identified) {
  const Index p = s.p, m = p + s.k;
  double *inverse = &room(0, 0), *unit = &room(1, 0), *rest = &room(2, 0), *step = &room(3, 0);
  Lanes::each(m, [&](Index c) {
    for (Index i = 0; i < p; ++i) vt(i, c) = c >= p ? s.r(i, c) : s.varies(c) ? s.r(i, c) / s.noise[c] : 0.0;
  });
  if (!orthogonalise_rows(vt, p, NEGLIGIBLE_SQUARES)) return -1;

  // The rows become the right singular vectors, followed by the solution's coordinates in them.
  auto scaled_mean = [&](Index j) { return sqrt(s.weight) * s.mean[j] / s.noise[j]; };
  Lanes::each(p, [&](Index j) { rest[j] = scaled_mean(j), unit[j] = 1; });
  int rank = 0;
  double tolerance = limits.least_null_share;
  for (Index i = 0; i < p; ++i) {
    const double value = sqrt(Lanes::sum_of(p, [&](Index j) { return square(vt(i, j)); }));
    const double reciprocal = value > 1 ? 1 / value : 0.0;
    rank += value > 1, tolerance = fmin(fmax(tolerance, square(reciprocal)), limits.most_null_share);
    if (lane_index() == 0) inverse[i] = reciprocal;
    Lanes::each(m, [&](Index c) { vt(i, c) *= reciprocal; });
    const double along = Lanes::sum_of(p, [&](Index j) { return vt(i, j) * scaled_mean(j); });
    Lanes::each(p, [&](Index j) {
      s.root(j, i) = vt(i, j) * reciprocal / s.noise[j];
      rest[j] -= along * vt(i, j), unit[j] -= square(vt(i, j));
    });
  }
  const double outside = Lanes::sum_of(p, [&](Index j) { return square(rest[j]); });
  const double whole = Lanes::sum_of(p, [&](Index j) { return square(scaled_mean(j)); });
  if (lane_index() == 0) identified[p] = outside <= fmax(tolerance * whole, double(p));
  Lanes::each(p, [&](Index j) { identified[j] = unit[j] <= tolerance; });

  auto is_free = [&](Index j) { return !identified[j] && s.varies(j); };
  const double top_scale = Lanes::max_of(p, [&](Index j) { return is_free(j) ? x_scale[j] : 0.0; });
  Lanes::each(p, [&](Index j) { unit[j] = is_free(j) ? s.noise[j] * (x_scale[j] / top_scale) : 0.0; });
  const double top_unit = Lanes::max_of(p, [&](Index j) { return unit[j]; });
  Lanes::each(p, [&](Index j) { unit[j] = is_free(j) ? unit[j] / top_unit : double(identified[j]); });
  if (!Lanes::all_of(p, [&](Index j) { return !is_free(j) || unit[j] > LEAST_UNIT; })) return -1;
  Lanes::each(m, [&](Index c) {
    for (Index i = 0; i < p; ++i) equations(i, c) = vt(i, c) * (c < p ? unit[c] : 1.0);
  });
  if (!orthogonalise_rows(equations, p, VANISHING)) return -1;

  for (Index t = 0; t < s.k; ++t) {
    auto coef = [&](Index j) -> double& { return s.unknown(t, j); };
    Lanes::each(p, [&](Index j) { coef(j) = step[j] = 0; });
    for (Index i = 0; i < PROJECTION_SWEEPS * p; ++i) {
      const double* row = &equations(i % p, 0);
      const double length = Lanes::sum_of(p, [&](Index j) { return square(row[j]); });
      const double miss = row[p + t] - Lanes::sum_of(p, [&](Index j) { return row[j] * coef(j); });
      if (length > VANISHING) Lanes::each(p, [&](Index j) { coef(j) += row[j] * (miss / length); });
    }
    Lanes::each(p, [&](Index j) { coef(j) *= unit[j]; });
    double misfit = 0, fitted = 0;
    for (Index i = 0; i < p; ++i) {
      if (!inverse[i]) continue;
      const double miss = vt(i, p + t) - Lanes::sum_of(p, [&](Index j) { return vt(i, j) * coef(j); });
      misfit += square(miss / inverse[i]), fitted += square(vt(i, p + t) / inverse[i]);
      Lanes::each(p, [&](Index j) { step[j] += vt(i, j) * miss; });
    }
    if (!(misfit <= square(limits.misfit) * fitted)) return -1;
    Lanes::each(p, [&](Index j) { coef(j) = (coef(j) + (identified[j] ? step[j] : 0.0)) / s.noise[j]; });
  }
  return rank;
}

// `triangles` and `tiles` are those of `fold_rows`, and `workspace` is (members, 2 p + 6, p + k). A penalised member
// must have full rank without its penalty, and its `solution` is left for the refinement to find.
__global__ void __launch_bounds__(128)
    solve_triangles(Index members, Index p, Index k, Index parts, Index centre, double root_alpha,
                    Index always_decompose, Index when_deficient, const double* noises, double common_noise,
                    double factor_noise, double least_null_share, double most_null_share, double misfit,
                    const double* weight, const double* free_weight, const double* shift, const double* x_scale,
                    const double* root_weight, InOut<double> triangles, InOut<int> outcome, double* tiles,
                    double* workspace, double* offset, double* squares, double* upper, double* root, double* spread,
                    double* unknowns, double* solution, int* rank_out, bool* identified, int* pending) {
  const Index member = Lanes::task(), m = p + k, q = p + centre, w = q + k;
  if (member >= members) return;
  const Matrix triangle{triangles + member * parts * (q + 1) * w, w}, room{workspace + member * (2 * p + 6) * m, m};
  const Matrix tile{tiles + member * parts * (TILE_ROWS + 2) * w, w};
  shift += member * m, offset += member * m, squares += member * m, x_scale += member * p;
  identified += member * (p + 1), spread += member * (p + 1);
  auto absorb_rows = [&](Index rows, auto entry) {
    for (Index first = 0; first < rows; first += TILE_ROWS) {
      const Index length = least_of(TILE_ROWS, rows - first);
      Lanes::each(w, [&](Index c) {
        for (Index i = 0; i < length; ++i) tile(i, c) = entry(first + i, c);
      });
      absorb(triangle, tile, length, q);
    }
  };
  absorb_rows((parts - 1) * q, [&](Index i, Index c) { return triangle((i / q + 1) * (q + 1) + i % q, c); });
  Lanes::each(w, [&](Index c) {
    for (Index part = 1; part < parts; ++part) triangle(q, c) += triangle(part * (q + 1) + q, c);
  });
  __syncwarp();

  double *mean = &room(2 * p, 0), *noise = &room(2 * p + 1, 0);
  const System s{
      {&triangle(centre, centre), w},     {root + member * p * p, p}, p, k, mean, squares, noise, weight[member],
      unknowns + 2 * member * k * (p + 1)};
  const ColumnNoise column_noise{noises, common_noise};
  Lanes::each(m, [&](Index j) {
    offset[j] = centre && triangle(0, 0) != 0 ? triangle(0, j + 1) / triangle(0, 0) : 0.0;
    mean[j] = shift[j] + offset[j], squares[j] = s.r(p, j);
    for (Index i = 0; i < p; ++i) squares[j] += square(s.r(i, j));
    if (j >= p) return;
    const double size = sqrt(squares[j]);
    const double level = fmax(hypot(size, sqrt(free_weight[member]) * mean[j]) * column_noise[j], factor_noise * size);
    noise[j] = level > 0 ? level : 1.0;
  });
  Lanes::each(p + 1, [&](Index j) { identified[j] = true; });
  invert_into<Lanes>(s.root, s.r, p);

  const bool plausible = Lanes::all_of(p, [&](Index j) { return s.r(j, j) > noise[j]; });
  const double noise_share =
      Lanes::sum_of(p, [&](Index j) { return row_squares(&s.root(j, 0), p) * square(noise[j]); });
  const bool in_range =
      Lanes::all_of(p, [&](Index j) { return !root_alpha || sqrt(squares[j]) > LEAST_PENALISED_SIZE; });
  int status = outcome[member], rank = plausible && noise_share < 1 && in_range ? int(p) : -1;
  const bool decomposes = !root_alpha && (rank < 0 || always_decompose);
  __syncwarp();
  if (status == STATUS_OK && decomposes) {
    const Thresholds limits{least_null_share, most_null_share, misfit};
    rank = solve_shortest(s, x_scale, limits, room, {&room(p, 0), m}, {&room(2 * p + 2, 0), m}, identified);
    __syncwarp();
  }
  if (status == STATUS_OK) status = rank < 0 ? STATUS_TRY_NEXT : rank < p ? int(when_deficient) : STATUS_OK;
  if (status == STATUS_OK && root_alpha) {
    absorb_rows(
        p, [&](Index i, Index c) { return c == i + centre ? root_alpha / root_weight[member] / x_scale[i] : 0.0; });
    invert_into<Lanes>(s.root, s.r, p);
  }

  for (Index t = 0; t < k; ++t) {
    auto coef = [&](Index j) -> double& { return s.unknown(t, j); };
    if (status == STATUS_OK && !always_decompose) {
      Lanes::each(p, [&](Index j) { coef(j) = s.r(j, p + t); });
      solve_upper<Lanes>(s.r.entries, w, p, coef);
    }
    const double intercept = mean[p + t] - Lanes::sum_of(p, [&](Index j) { return mean[j] * coef(j); });
    __syncwarp();
    const double residual = Lanes::sum_of(p, [&](Index i) {
      double miss = s.r(i, p + t);
      for (Index j = i; j < p; ++j) miss -= s.r(i, j) * coef(j);
      return square(miss);
    });
    Lanes::each(p + 1, [&](Index j) { (&coef(j))[1] = 0; });
    if (lane_index() == 0) {
      const Index task = member * k + t;
      coef(p) = solution[2 * task] = intercept, solution[2 * task + 1] = s.r(p, p + t) + residual;
      pending[task] = status == STATUS_OK;
    }
  }

  const double at_origin =
      spread_at_origin<Lanes>(s.root.entries, p, p, double(centre) / s.weight, [&](Index j) { return mean[j]; });
  Lanes::each(p + 1, [&](Index j) {
    const double own = j < p ? sqrt(row_squares(&s.root(j, 0), p)) / x_scale[j] : at_origin;
    spread[j] = identified[j] ? own / root_weight[member] : not_a_number();
    for (Index i = 0; j < p && i < p; ++i) upper[(member * p + i) * p + j] = s.r(i, j);
  });
  if (lane_index() == 0) outcome[member] = status, rank_out[member] = rank < 0 ? 0 : rank;
}

// Robust errors in three launches: each term's spread, a pass over the rows, and the errors in the caller's units.
#include "../table.cuh"

// The residual of a row whose leverage is this near 1 is so small that its rounding would show. Taking off what the
// design fits of all the residuals removes that. One lane does it, so not for a long member.
constexpr double NEARLY_FITTED = 1e-4;
constexpr Index MOST_PROJECTED_ROWS = 1 << 12;

// `root` is (members, p, columns). `doubt` is null if `error` is.
template <int TEAM>
__global__ void __launch_bounds__(128)
    term_spreads(Index members, Index p, Index m, Index columns, Index centre, const double* weight,
                 const double* shift, const double* offset, const double* root, const double* error,
                 double harmless_error, double goal, double* spread, double* doubt) {
  using Threads = Team<TEAM>;
  const Index member = Threads::task();
  if (member >= members) return;
  root += member * p * columns;
  auto mean = [&](Index j) { return shift[member * m + j] + offset[member * m + j]; };
  const double at_origin = spread_at_origin<Threads>(root, p, columns, double(centre) / weight[member], mean);
  Threads::each(p + 1, [&](Index j) {
    const double value = j < p ? sqrt(row_squares(root + j * columns, columns)) : at_origin;
    spread[member * (p + 1) + j] = value > 0 ? value : 1.0;
  });
  if (error && Threads::rank() == 0) doubt[member] = error[member] > harmless_error ? error[member] / goal : 0.0;
}

// Unrolled for few terms, whose arrays then stay in registers. For more, that would take half a minute to compile.
template <int P, typename Visit>
__device__ __forceinline__ void for_terms(Index p, Visit visit) {
#pragma unroll(P <= 8 ? P : 1)
  for (int j = 0; j < (P <= 8 ? P : p); ++j) {
    if (j < p) visit(j);
  }
}

// A warp takes one part of one target's rows, and a lane a row at a time. `variances` is
// (members, k, parts, p + 1). With lags, a lane slides the sum of `lags + 1` rows' scores along a stretch of its own,
// since squaring each such sum weighs pairs of rows as Bartlett does.
template <typename T, int P>
__global__ void __launch_bounds__(128)
    row_variances(TABLE_PARAMETERS(T), Index parts, Index least_rows, Index columns, Index centre, const double* weight,
                  const double* shift, const double* offset, const double* root, const double* coef, Index coef_member,
                  Index coef_term, Index coef_target, const double* x_scale, const double* y_scale,
                  const double* root_weight, const double* spread, const double* doubt, Index leverage_power,
                  double lags, double exactly_fitted, double* variances) {
  using Lanes = Team<WARP>;
  OPEN_TABLE(T);
  const Index job = Lanes::task(), task = job / parts, member = task / k, t = task % k;
  if (member >= members) return;
  const Member<T> whole = rows_of(member);
  shift += member * (p + k), offset += member * (p + k), root += member * p * columns, spread += member * (p + 1);
  coef += member * coef_member + t * coef_target;
  const double share = double(centre) / weight[member], least_free = fmax(doubt ? doubt[member] : 0.0, exactly_fitted);

  auto root_of = [&](Index row) { return sqrt(whole.weight(row)) / (root_weight ? root_weight[member] : 1.0); };
  auto centred = [&](Index row, Index j) {
    double value = whole.at(row, j);
    if (x_scale) value /= j < p ? x_scale[member * p + j] : y_scale[task];
    return value - shift[j] - offset[j];
  };
  auto residual_of = [&](Index row) {
    double residual = centred(row, p + t);
    for (Index j = 0; j < p; ++j) residual -= centred(row, j) * coef[j * coef_term];
    return residual * root_of(row);
  };

  double held[P] = {}, held_one = 0, totals[P] = {}, intercept_total = 0;
  auto hold = [&](Index row, double factor, bool afresh) {
    factor *= root_of(row);
    for_terms<P>(p, [&](int j) { held[j] = (afresh ? 0.0 : held[j]) + factor * centred(row, j); });
    held_one = (afresh ? 0.0 : held_one) + factor;
  };
  // Adds the squares of what is held, as its influence on each term, times `factor`. With leverage, that is one
  // row and its residual.
  auto count_held = [&](double factor, Index own_row = -1) {
    double influence[P] = {}, free = 1 - square(held_one) * share, on_intercept = held_one * share;
#pragma unroll 1
    for (Index c = 0; c < columns; ++c) {
      double whitened = 0;
      for_terms<P>(p, [&](int j) { whitened += held[j] * root[j * columns + c]; });
      for_terms<P>(p, [&](int j) { influence[j] += whitened * root[j * columns + c]; });
      free -= square(whitened);
    }
    if (leverage_power && free < NEARLY_FITTED && whole.end - whole.begin <= MOST_PROJECTED_ROWS) {
      double fitted = 0;
      for (Index row = whole.begin; row < whole.end; ++row) {
        if (whole.weight(row) == 0) continue;
        double shared = held_one * share;
        for_terms<P>(p, [&](int j) { shared += centred(row, j) * influence[j]; });
        fitted += shared * root_of(row) * (row == own_row ? factor : residual_of(row));
      }
      factor -= fitted;
    }
    if (leverage_power) factor /= free > least_free ? (leverage_power == 1 ? sqrt(free) : free) : not_a_number();
    for_terms<P>(p, [&](int j) {
      on_intercept -= (shift[j] + offset[j]) * influence[j], totals[j] += square(influence[j] / spread[j] * factor);
    });
    intercept_total += square(on_intercept / spread[p] * factor);
  };

  if (!lags) {
    const Member<T> rows = whole.part(job % parts, parts, least_rows);
    for (Index row = rows.begin + lane_index(); row < rows.end; row += WARP) {
      if (rows.weight(row) != 0) hold(row, 1.0, true), count_held(residual_of(row), row);
    }
  } else if (const Member<T> rows = whole.part(job % parts * WARP + lane_index(), parts * WARP, Index(fmin(lags, n)));
             rows.begin < rows.end) {
    Index oldest = rows.begin, rows_held = 0;
    auto take = [&](Index row) { hold(row, residual_of(row), false), ++rows_held; };
    auto let_go = [&] {
      while (rows.weight(oldest) == 0) ++oldest;
      hold(oldest, -residual_of(oldest), false), ++oldest, --rows_held;
    };
    Index first_used = rows.begin;
    while (first_used < rows.end && rows.weight(first_used) == 0) ++first_used;
    while ((first_used < rows.end || rows.end == whole.end) && oldest > whole.begin && rows_held <= lags) {
      if (rows.weight(--oldest) != 0) take(oldest);
    }
    const double each = rsqrt(lags + 1);
    for (Index row = first_used; row < rows.end; ++row) {
      if (rows.weight(row) == 0) continue;
      take(row);
      if (rows_held > lags + 1) let_go();
      count_held(each);
    }
    if (rows.end == whole.end) {  // the windows that run over the end
      count_held(sqrt(lags + 1 - rows_held) * each);
      while (rows_held > 1) let_go(), count_held(each);
    }
  }

  double* out = variances + job * (p + 1);
  for_terms<P>(p, [&](int j) {
    const double total = Lanes::sum(totals[j]);
    if (lane_index() == 0) out[j] = total;
  });
  intercept_total = Lanes::sum(intercept_total);
  if (lane_index() == 0) out[p] = intercept_total;
}

// A team takes all the terms of one member, since any of them may leave it to the next solver.
template <typename T, int TEAM>
__global__ void __launch_bounds__(128)
    robust_errors(Index members, Index p, Index k, Index centre, const signed char* status, const T* residual_norm,
                  const Index* nobs, const double* variances, const double* spread, const double* doubt,
                  const double* x_scale, const double* y_scale, const bool* identified, const bool* has_residuals,
                  signed char* status_out, T* errors) {
  using Threads = Team<TEAM>;
  const Index member = Threads::task(), terms = k * (p + 1);
  if (member >= members) return;
  auto relative = [&](Index i) { return sqrt(at_least(variances[member * terms + i], 0.0)); };
  int outcome = status[member];
  if (doubt && doubt[member] > 0 && outcome == STATUS_OK) {
    const bool sure = Threads::all_of(terms, [&](Index i) {
      const double usual = residual_norm[member * k + i / (p + 1)] / sqrt(double(nobs[member]));
      return (i % (p + 1) == p && !centre) || relative(i) >= doubt[member] * usual;
    });
    if (!sure) outcome = STATUS_TRY_NEXT;
  }
  Threads::each(terms, [&](Index i) {
    const Index j = i % (p + 1);
    double error = relative(i) * spread[member * (p + 1) + j];
    if (x_scale) error = error / (j < p ? x_scale[member * p + j] : 1.0) * y_scale[member * k + i / (p + 1)];
    const bool known = (!identified || identified[member * (p + 1) + j]) && (!has_residuals || has_residuals[member]);
    errors[member * terms + i] = T(known && outcome <= STATUS_RANK_DEFICIENT ? error : not_a_number());
  });
  if (Threads::rank() == 0) status_out[member] = (signed char)outcome;
}

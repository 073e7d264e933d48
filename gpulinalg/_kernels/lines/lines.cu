// Fits of `count` of each member's lines, from `first` on. portable.py defines the result.
#include "../triangles.cuh"

// A warp for each part of each line. `sums` is (members, count + 1, parts, any): the upper triangle of the factor's
// products over the line's gaps, (q, q); its products with the residuals; and their squares. The extra line is all
// gaps.
template <typename Scalar>
__global__ void __launch_bounds__(128)
    sum_lines(Index members, Index lines, Index first, Index count, Index parts, Index width, Index q, Index length,
              const Scalar* x, Index x_member, Index x_line, Index x_entry, const double* factor, const double* weights,
              const double* in_use, const double* coef, double* sums) {
  using Threads = Team<WARP>;
  __shared__ double of_warps[128];
  const Index tasks = members * (count + 1), task = Threads::task() % tasks, part = Threads::task() / tasks;
  if (part >= parts) return;
  const Index member = task / (count + 1), line = first + task % (count + 1), own = member * lines + line;
  const bool is_extra = line == first + count;
  const Index run = (length + parts - 1) / parts,
              stop = is_extra || in_use[own] != 0 ? least_of((part + 1) * run, length) : 0;
  double *terms = of_warps + threadIdx.x / WARP * WARP, *out = sums + (task * parts + part) * (q * q + q + 1),
         squares = 0;
  Threads::each(q * q, [&](Index i) { out[i] = 0; });
  Threads::each(q, [&](Index a) { out[q * q + a] = 0; });
  for (Index start = part * run; start < stop; start += WARP) {
    const Index entry = start + lane_index();
    const double *rows = factor + (member * length + start) * width,
                 weight = entry < stop ? weights[member * length + entry] : 0.0;
    double value = weight != 0 && !is_extra ? x[member * x_member + line * x_line + entry * x_entry] : not_a_number();
    const bool is_seen = value == value;
    for (Index a = width - 1; is_seen && a >= 0; --a) value -= coef[own * width + a] * rows[lane_index() * width + a];
    squares += is_seen ? weight * value * value : 0.0;
    Threads::sync();
    terms[lane_index()] = is_seen ? weight * value : weight;
    const unsigned seen = __ballot_sync(ALL_LANES, is_seen), gaps = __ballot_sync(ALL_LANES, !is_seen && weight != 0);
    Threads::sync();
    auto sum_over = [&](unsigned lanes, auto term) {
      double total = 0;
      for (; lanes; lanes &= lanes - 1) total += terms[__ffs(lanes) - 1] * term(rows + (__ffs(lanes) - 1) * width);
      return total;
    };
    Threads::each(q, [&](Index a) { out[q * q + a] += sum_over(seen, [&](const double* row) { return row[a]; }); });
    Threads::each(gaps ? q * q : 0, [&](Index i) {
      const int a = int(i) / int(q), b = int(i) % int(q);
      if (a <= b) out[i] += sum_over(gaps, [&](const double* row) { return row[a] * row[b]; });
    });
  }
  squares = Threads::sum(squares);
  if (lane_index() == 0) out[q * q + q] = squares;
}

constexpr double FREE = 0, THIN = 1, PATCH = 2;

// A team for each line, with (3 q + 4, q) of `work`. That of the extra line writes `products`.
template <int TEAM>
__global__ void __launch_bounds__(128)
    solve_lines(Index members, Index lines, Index first, Index count, Index parts, Index width, Index q, double damping,
                double thin_share, double patchy, double undecided, double least_doubt, double most_raised,
                const double* sums, const double* in_use, const double* before, const double* doubt,
                const double* old_marks, double* work, InOut<double> coef, InOut<double> squares,
                InOut<double> products, InOut<double> marks) {
  using Threads = Team<TEAM>;
  const Index task = Threads::task(), member = task / (count + 1), extra = member * (count + 1) + count;
  if (member >= members) return;
  auto sum = [&](Index of, Index i) {
    double total = 0;
    for (Index part = 0; part < parts; ++part) total += sums[(of * parts + part) * (q * q + q + 1) + i];
    return total;
  };
  if (task == extra) {
    Threads::each(q * q, [&](Index i) { products[member * q * q + i] = sum(extra, least_of(i, i % q * q + i / q)); });
    return;
  }
  const Index own = member * lines + first + task % (count + 1);
  before += own * width, doubt += member * (q + 1), work += task * q * (3 * q + 4);
  double mark = old_marks ? old_marks[own] : FREE;
  if (Threads::rank() == 0) squares[own] = sum(task, q * q + q), marks[own] = mark;
  Threads::each(width, [&](Index a) { coef[own * width + a] = before[a]; });
  if (in_use[own] == 0) return;

  const Matrix seen{work, q}, upper{work + q * q, q}, inverse{work + 2 * q * q, q};
  double *total = work + 3 * q * q, *penalty = total + q, *raised = penalty + q, *step = raised + q;
  Threads::each(q * q, [&](Index i) { work[i] = sum(extra, i) - sum(task, i); });
  Threads::each(q, [&](Index a) { total[a] = sum(extra, a * q + a), penalty[a] = raised[a] = 0; });
  auto penalised = [&](Index a, Index b) {
    return seen(a, b) + (a != b ? 0.0 : total[a] ? damping * total[a] + penalty[a] : 1.0);
  };
  Threads::sync();
  factor_into<Threads>(upper, q, penalised);
  invert_into<Threads>(inverse, upper, q);
  auto inflation = [&](Index a) { return fmin(row_squares(&inverse(a, 0), q) * total[a], 1 / damping); };
  const double share = Threads::sum_of(q, [&](Index a) { return total[a] ? seen(a, a) / total[a] : 1.0; }) / q;
  const double worst = Threads::max_of(q, inflation), growth = fmax(doubt[q] * share, 1.0);
  const double added = Threads::max_of(q, [&](Index a) { return doubt[a] * (inflation(a) - 1); });
  if (added > thin_share || worst > undecided) mark = fmax(mark, THIN);
  if (share * worst > patchy && added * growth > thin_share) mark = PATCH;
  if (mark != FREE) {
    Threads::each(q, [&](Index a) {
      if (inflation(a) > undecided && doubt[a])
        raised[a] = total[a] * fmin(doubt[a] * least_doubt / doubt[0], most_raised);
      penalty[a] = total[a] * fmin(doubt[a] * (mark == PATCH ? growth : 1.0), 1.0) + raised[a];
    });
    Threads::sync();
    factor_into<Threads>(upper, q, penalised);
  }
  for (int pass = 0; pass < 2; ++pass) {
    Threads::each(q, [&](Index a) {
      step[a] = sum(task, q * q + a) - penalty[a] * before[a] +
                (pass ? damping * total[a] * step[a] + raised[a] * (step[a] + before[a]) : 0.0);
    });
    solve_factored<Threads>(upper.entries, q, [&](Index a) -> double& { return step[a]; });
  }
  Threads::each(q, [&](Index a) { coef[own * width + a] += step[a]; });
  if (Threads::rank() == 0) marks[own] = mark;
}

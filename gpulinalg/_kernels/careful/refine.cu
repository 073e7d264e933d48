// Refinement with double-double residuals, as the precise solver defines it. A step is two launches, which do nothing
// for the targets that are finished.
#include "../table.cuh"

using Lanes = Team<WARP>;

constexpr int MOST_TERMS = 128;

// The intrinsics keep the compiler from fusing a product into a sum, which would undo these.
struct Pair {
  double high, low;
};

__device__ __forceinline__ Pair exact_sum(double a, double b) {
  const double total = __dadd_rn(a, b), from_b = __dadd_rn(total, -a);
  return {total, __dadd_rn(__dadd_rn(a, -__dadd_rn(total, -from_b)), __dadd_rn(b, -from_b))};
}

__device__ __forceinline__ Pair operator+(Pair a, Pair b) {
  const Pair sum = exact_sum(a.high, b.high);
  return exact_sum(sum.high, sum.low + (a.low + b.low));
}

__device__ __forceinline__ Pair operator*(Pair a, double b) {
  const double product = __dmul_rn(a.high, b);
  return {product, fma(a.high, b, -product) + a.low * b};
}

// `unknowns` is (members, k, p + 1) pairs. `sums` is (members, k, parts, p + 2) pairs: the weighted residual times
// [x | 1], and times the residual. Each lane finds one row's residual, and then adds up some columns over all 32 rows.
template <typename T>
__global__ void __launch_bounds__(128)
    exact_residuals(TABLE_PARAMETERS(T), Index parts, Index least_rows, const double* x_scale, const double* y_scale,
                    const double* root_weight, const double* unknowns, const int* pending, double* sums) {
  OPEN_TABLE(T);
  const Index job = Lanes::task(), task = job / parts, member = task / k;
  if (member >= members || !pending[task]) return;
  const Member<T> rows = rows_of(member).part(job % parts, parts, least_rows);
  const Pair* terms = reinterpret_cast<const Pair*>(unknowns) + task * (p + 1);
  auto design = [&](Index row, Index j) { return j < p ? rows.at(row, j) / x_scale[member * p + j] : 1.0; };

  Pair gradient[MOST_TERMS / WARP] = {};
  double squares = 0;
  for (Index first = rows.begin; first < rows.end; first += WARP) {
    const Index row = first + lane_index();
    Pair weighted = {};
    if (row < rows.end && rows.weight(row) != 0) {
      Pair residual = {rows.at(row, p + task % k) / y_scale[task], 0};
      for (Index j = 0; j <= p; ++j) residual = residual + terms[j] * -design(row, j);
      weighted = residual * (rows.weight(row) / root_weight[member] / root_weight[member]);
      squares += weighted.high * residual.high;
    }
    for (int source = 0; source < least_of(WARP, rows.end - first); ++source) {
      const Pair factor = {__shfl_sync(ALL_LANES, weighted.high, source), __shfl_sync(ALL_LANES, weighted.low, source)};
#pragma unroll
      for (int tile = 0; tile < MOST_TERMS / WARP; ++tile) {
        const Index j = tile * WARP + lane_index();
        if (j <= p && factor.high != 0) gradient[tile] = gradient[tile] + factor * design(first + source, j);
      }
    }
  }

  Pair* out = reinterpret_cast<Pair*>(sums) + job * (p + 2);
#pragma unroll
  for (int tile = 0; tile < MOST_TERMS / WARP; ++tile) {
    if (tile * WARP + lane_index() <= p) out[tile * WARP + lane_index()] = gradient[tile];
  }
  squares = Lanes::sum(squares);
  if (lane_index() == 0) out[p + 1] = {squares, 0};
}

// A warp takes one target. `changes` is (members, k, p).
__global__ void __launch_bounds__(128)
    refine_unknowns(Index members, Index p, Index k, Index parts, Index centre, double alpha, double negligible,
                    const double* weight, const double* shift, const double* offset, const double* x_scale,
                    const double* root_weight, const double* upper, const double* sums, double* changes,
                    InOut<double> unknowns, InOut<double> solution, InOut<int> pending) {
  const Index task = Lanes::task(), member = task / k;
  if (member >= members || !pending[task]) return;
  Pair* terms = reinterpret_cast<Pair*>(unknowns.pointer) + task * (p + 1);
  upper += member * p * p;
  auto summed = [&](Index j) {
    Pair total = {};
    for (Index part = 0; part < parts; ++part)
      total = total + reinterpret_cast<const Pair*>(sums)[(task * parts + part) * (p + 2) + j];
    return total;
  };
  auto mean = [&](Index j) { return shift[member * (p + k) + j] + offset[member * (p + k) + j]; };
  auto change = [&](Index j) -> double& { return changes[task * p + j]; };

  const Pair of_ones = summed(p);
  Lanes::each(p, [&](Index j) {
    const double scale = root_weight[member] * x_scale[member * p + j];
    change(j) = (summed(j) + terms[j] * (alpha ? -alpha / scale / scale : 0.0) + of_ones * -mean(j)).high;
  });
  solve_factored<Lanes>(upper, p, change);
  const double level =
      centre * of_ones.high / weight[member] - Lanes::sum_of(p, [&](Index j) { return mean(j) * change(j); });

  auto step = [&](Index j) { return j < p ? change(j) : level; };
  auto reach = [&](Index j) {
    double squares = j < p ? 0.0 : weight[member];
    for (Index i = 0; j < p && i <= j; ++i) squares += square(upper[i * p + j]);
    return sqrt(squares);
  };
  Lanes::each(p + 1, [&](Index j) { terms[j] = terms[j] + Pair{step(j), 0}; });
  auto effect = [&](Index j) { return fabs(terms[j].high) * reach(j); };
  const double floor = negligible * fmax(Lanes::max_of(p + 1, effect), EPS);
  const bool settled =
      Lanes::all_of(p + 1, [&](Index j) { return fabs(step(j)) * reach(j) <= EPS / 4 * fmax(effect(j), floor); });
  __syncwarp();
  if (lane_index() == 0)
    solution[2 * task] = terms[p].high, solution[2 * task + 1] = summed(p + 1).high, pending[task] = !settled;
}

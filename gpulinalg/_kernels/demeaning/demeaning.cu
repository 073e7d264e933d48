// Sums by level in two launches, and a step of conjugate gradients in one. portable.py defines them.
#include "../team.cuh"

constexpr int STEP_THREADS = 256;

// `order` has the entries of `index`, (n, keys), sorted by level. A thread takes one column of a piece of those.
__global__ void __launch_bounds__(128)
    sum_pieces(Index pieces, Index m, const Index* starts, const Index* order, const int* index, Index keys,
               const double* weights, const double* values, Index columns, const double* effects, Index first_key,
               Index stop_key, double* sums) {
  const Index piece = thread_in_grid() / m, j = thread_in_grid() % m;
  if (piece >= pieces) return;
  double total = 0;
  for (Index i = starts[piece]; i < starts[piece + 1]; ++i) {
    const Index row = order[i] / keys;
    const double weight = weights ? weights[row] : 1.0;
    if (weight == 0) continue;
    double term = j < columns ? values[row * columns + j] : 0.0;
    for (Index key = first_key; key < stop_key; ++key) term -= effects[index[row * keys + key] * m + j];
    total += weight * term;
  }
  sums[thread_in_grid()] = total;
}

__global__ void __launch_bounds__(128) sum_levels(Index levels, Index m, const Index* first_pieces,
                                                  const double* by_piece, const double* factor, double* sums) {
  const Index level = thread_in_grid() / m, j = thread_in_grid() % m;
  if (level >= levels) return;
  double total = 0;
  for (Index i = first_pieces[level]; i < first_pieces[level + 1]; ++i)
    total += by_piece[(i - first_pieces[0]) * m + j];
  sums[thread_in_grid()] = total * (factor ? factor[level] : 1.0);
}

// `x` has the first p of the m columns. `effects` may be null.
__global__ void __launch_bounds__(128)
    subtract_effects(Index n, Index m, const double* x, Index x_row, Index x_column, const double* y, Index y_row,
                     Index y_column, Index p, const double* shift, const int* index, Index keys, const double* effects,
                     double* out) {
  const Index row = thread_in_grid() / m, j = thread_in_grid() % m;
  if (row >= n) return;
  double value = (j < p ? x[row * x_row + j * x_column] : y[row * y_row + (j - p) * y_column]) - shift[j];
  for (Index key = 0; effects && key < keys; ++key) value -= effects[index[row * keys + key] * m + j];
  out[thread_in_grid()] = value;
}

// A block takes one column.
__global__ void __launch_bounds__(STEP_THREADS)
    take_step(Index levels, Index m, double tolerance, double sum_noise, const double* change, InOut<double> effects,
              InOut<double> gradient, InOut<double> direction, InOut<double> progress, const double* preconditioner,
              const double* amplification, const double* typical) {
  using Threads = Team<STEP_THREADS>;
  const Index j = Threads::task();
  const double before = progress[j], first = progress[m + j];
  if (change) {
    if (!(before > 0)) return;
    const double curvature =
        -Threads::sum_of(levels, [&](Index i) { return direction[i * m + j] * change[i * m + j]; });
    const double length = curvature > 0 ? before / curvature : not_a_number();
    Threads::each(levels, [&](Index i) {
      effects[i * m + j] += length * direction[i * m + j], gradient[i * m + j] += length * change[i * m + j];
    });
  }
  const double after =
      Threads::sum_of(levels, [&](Index i) { return square(gradient[i * m + j]) * preconditioner[i]; });
  const double noise = square(sum_noise) * Threads::sum_of(levels, [&](Index i) {
                         return amplification[i] * (square(effects[i * m + j]) + typical[j]);
                       });
  Threads::each(levels, [&](Index i) {
    direction[i * m + j] =
        gradient[i * m + j] * preconditioner[i] + (change ? after / before * direction[i * m + j] : 0.0);
  });
  if (Threads::rank() != 0) return;
  progress[m + j] = change ? first : after, progress[2 * m + j] = noise;
  progress[j] = after <= fmax(square(tolerance) * progress[m + j], noise) ? 0.0 : after;
}

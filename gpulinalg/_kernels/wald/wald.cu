// Gram and Schmidt's steps on the rows, which carry their effects along. portable.py defines the result.
#include "../triangles.cuh"

// Each of `teams` takes fits in turn, with (q + 1, c + 1) of `work`: the rows beside their effects, and a spare one.
template <int TEAM>
__global__ void __launch_bounds__(128)
    wald(Index members, Index k, Index q, Index c, Index teams, double least_length, double least_share,
         const double* rows, const double* effects, const double* meat, const double* unit, const double* noise,
         const double* count, double* work, double* values) {
  using Threads = Team<TEAM>;
  if (Threads::task() >= teams) return;
  const Matrix row{work + Threads::task() * (q + 1) * (c + 1), c + 1};
  // In the product that `matrix` defines, or the plain one. Gives the norm of the effects.
  auto orthonormalise = [&](const double* matrix, double least_square) {
    double total = 0;
    for (Index i = 0; i < q; ++i) {
      Threads::sync();
      Threads::each(c, [&](Index j) {
        double value = matrix ? 0.0 : row(i, j);
        for (Index l = 0; matrix && l < c; ++l) value += matrix[l * c + j] * row(i, l);
        row(q, j) = value;
      });
      auto product_with = [&](Index other) {
        return Threads::sum_of(c, [&](Index j) { return row(other, j) * row(q, j); });
      };
      const double pivot = product_with(i), length = pivot > least_square ? sqrt(pivot) : not_a_number();
      total += square(row(i, c) / length);
      Threads::sync();
      for (Index later = i + 1; later < q; ++later) {
        const double along = product_with(later) / pivot;
        Threads::each(c + 1, [&](Index j) { row(later, j) -= along * row(i, j); });
      }
      Threads::each(c + 1, [&](Index j) { row(i, j) /= length; });
    }
    Threads::sync();
    return sqrt(total);
  };
  for (Index fit = Threads::task(); fit < members * k; fit += teams) {
    const double scale = noise[fit] > unit[fit] ? noise[fit] : unit[fit];
    for (Index i = 0; i < q; ++i) {
      Threads::each(
          c + 1, [&](Index j) { row(i, j) = j < c ? rows[(fit / k * q + i) * c + j] : effects[fit * q + i] / scale; });
    }
    const double first = orthonormalise(nullptr, square(least_length));
    double second = first;
    if (meat) {
      const double* own = meat + fit * c * c;
      second = orthonormalise(own, least_share * Threads::sum_of(c, [&](Index j) { return fabs(own[j * c + j]); }));
    }
    const double value = square(second * scale / unit[fit]) / count[fit];
    const double most = square(first * scale / noise[fit]) / count[fit];
    if (Threads::rank() == 0) values[fit] = most <= 1 && value > most ? most : value;
  }
}

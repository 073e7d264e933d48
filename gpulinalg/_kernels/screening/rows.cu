// Which rows have a gap or a bad value. A team takes one row. Either output may be null.
#include "../table.cuh"

template <typename T, int TEAM>
__global__ void __launch_bounds__(128) screen_rows(TABLE_PARAMETERS(T), double* without_gaps, bool* is_bad) {
  using Threads = Team<TEAM>;
  OPEN_TABLE(T);
  const Index task = Threads::task(), row = task % n;
  if (task / n >= members) return;
  const Member<T> rows = rows_of(task / n);
  const double given = weights ? rows.weights[row * weight_row] : 1.0;
  auto passes = [&](double value) { return without_gaps ? value == value : is_finite(value); };
  const bool clean = Threads::all_of(p + k, [&](Index j) { return passes(rows.at(row, j)); }) && passes(given);
  if (Threads::rank() != 0) return;
  if (without_gaps) without_gaps[task] = clean ? given : 0.0;
  if (is_bad) is_bad[task] = given < 0 || (given != 0 && !clean);
}

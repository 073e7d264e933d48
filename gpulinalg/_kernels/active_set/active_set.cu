// Least squares within bounds, a thread for each problem. portable.py defines it, and cpu.py takes the same steps.
#include "../team.cuh"

// Neighbouring threads' entries lie side by side, so that a warp reads them together.
struct Spaced {
  double* first;
  Index pitch;
  __device__ __forceinline__ double& operator[](Index i) const { return first[i * pitch]; }
  __device__ __forceinline__ Spaced from(Index i) const { return {first + i * pitch, pitch}; }
};

constexpr double HELD = 0, FREE = 1, BARRED = 2;

// `entries` is [design | target], which is rotated until the first `count` columns of `order` are a triangle.
struct Descent {
  Spaced entries, residual, x, low, high, shares, goal, normal, order, state;
  Index rows, p, count;
  bool has_total;
  double total, price, length;

  __device__ __forceinline__ double& work(Index i, Index j) const { return entries[i * (p + 1) + j]; }
  __device__ __forceinline__ Index column(Index i) const { return Index(order[i]); }
  __device__ __forceinline__ double within(Index j, double value) const { return fmin(fmax(value, low[j]), high[j]); }

  __device__ __forceinline__ void rotate(Index top, Index bottom, Index j) const {
    const double size = sqrt(square(work(top, j)) + square(work(bottom, j)));
    if (work(bottom, j) != 0 && size > 0) {
      const double cosine = work(top, j) / size, sine = work(bottom, j) / size;
      for (Index c = 0; c <= p; ++c) {
        const double above = work(top, c), below = work(bottom, c);
        work(top, c) = cosine * above + sine * below, work(bottom, c) = cosine * below - sine * above;
      }
    }
    work(bottom, j) = 0;
  }

  __device__ __forceinline__ double new_squares(Index j) const {
    double squares = 0;
    for (Index i = count; i < rows; ++i) squares += square(work(i, j));
    return squares;
  }

  __device__ __forceinline__ void release(Index j) {
    for (Index i = count + 1; i < rows; ++i) rotate(count, i, j);
    state[j] = FREE, order[count++] = double(j);
  }

  __device__ __forceinline__ void start(double clear) {
    double missing = total;
    for (Index j = count = 0; j < p; ++j) {
      x[j] = within(j, 0.0), missing -= shares[j] * x[j], state[j] = HELD;
      if (low[j] < high[j] && new_squares(j) > square(clear)) release(j);
    }
    for (Index j = 0; has_total && j < p; ++j) {
      const double moved = within(j, x[j] + missing / shares[j]);
      missing -= shares[j] * (moved - x[j]), x[j] = moved;
    }
  }

  // Gives the size of x.
  __device__ __forceinline__ double find_goal() {
    double missing = total, size = 0;
    for (Index i = 0; i < rows; ++i) residual[i] = work(i, p);
    for (Index j = 0; j < p; ++j) {
      size += fabs(x[j]);
      if (state[j] == FREE || x[j] == 0) continue;
      missing -= shares[j] * x[j];
      for (Index i = 0; i < rows; ++i) residual[i] -= work(i, j) * x[j];
    }
    price = length = 0;
    for (Index i = 0; has_total && i < count; ++i) {
      double value = shares[column(i)];
      for (Index t = 0; t < i; ++t) value -= work(t, column(i)) * normal[t];
      normal[i] = value / work(i, column(i)), price += normal[i] * residual[i], length += square(normal[i]);
    }
    price = length ? (price - missing) / length : 0.0;
    for (Index i = count - 1; i >= 0; --i) {
      double value = has_total ? residual[i] - price * normal[i] : residual[i];
      for (Index t = i + 1; t < count; ++t) value -= work(i, column(t)) * goal[t];
      goal[i] = value / work(i, column(i));
    }
    return size;
  }

  // Towards the goal. Gives whether a variable met its bound and is now held.
  __device__ __forceinline__ bool move(double margin) {
    Index first = -1;
    double step = 2, bound = 0;
    for (Index i = 0; i < count; ++i) {
      const Index j = column(i);
      if (!(goal[i] <= low[j] + margin || goal[i] >= high[j] - margin)) continue;
      const double own = goal[i] <= low[j] + margin ? low[j] : high[j];
      const double reach = goal[i] < low[j] || goal[i] > high[j] ? (own - x[j]) / (goal[i] - x[j]) : 1.0;
      if (reach <= step) first = i, step = reach, bound = own;
    }
    for (Index i = 0; i < count; ++i) {
      const Index j = column(i);
      x[j] = i == first ? bound : first < 0 ? goal[i] : within(j, x[j] + step * (goal[i] - x[j]));
    }
    if (first < 0 || count <= has_total) return false;
    state[column(first)] = HELD, --count;
    for (Index i = first; i < count; ++i) order[i] = order[i + 1], rotate(i, i + 1, column(i));
    return true;
  }

  // Frees the variable that gains most, and gives its direction, or 0 if none gains so much.
  __device__ __forceinline__ double release_best(double most, double noise, double tie) {
    Index best = -1;
    double rising = 0;
    for (Index j = 0; j < p; ++j) {
      double squares = state[j] == HELD ? new_squares(j) : 0.0, slope = 0, tilt = -shares[j];
      if (!(squares > square(noise))) continue;
      for (Index i = count; i < rows; ++i) slope += work(i, j) * residual[i];
      for (Index i = 0; length && i < count; ++i) tilt += normal[i] * work(i, j);
      if (length) slope += price * tilt, squares += square(tilt) / length;
      if ((slope > 0 ? x[j] < high[j] : x[j] > low[j]) && fabs(slope) > most * sqrt(squares)) {
        best = j, most = tie * fabs(slope) / sqrt(squares), rising = copysign(1.0, slope);
      }
    }
    if (best >= 0) release(best);
    return rising;
  }
};

// `work` is ((q + 1) * (p + 2) + 9 p, threads), and each of those takes problems in turn. `totals` may be null.
__global__ void __launch_bounds__(128)
    solve_bounded(Index members, Index q, Index p, Index k, Index threads, Index most_steps, double noise,
                  double margin_share, double clear, double least_size, double tie, const double* r, Index r_member,
                  Index r_row, Index r_column, const double* rhs, Index rhs_member, Index rhs_row, Index rhs_target,
                  const double* lower, Index lower_member, Index lower_column, const double* upper, Index upper_member,
                  Index upper_column, const double* totals, Index total_member, Index total_target, double* work,
                  double* out, double* misfit) {
  if (thread_in_grid() >= threads) return;
  const Spaced own{work + thread_in_grid(), threads}, scale = own.from((q + 1) * (p + 2));
  auto vector = [&](Index number) { return scale.from(number * p); };
  Descent d{own,
            own.from((q + 1) * (p + 1)),
            vector(1),
            vector(2),
            vector(3),
            vector(4),
            vector(5),
            vector(6),
            vector(7),
            vector(8),
            q + (totals != nullptr),
            p,
            0,
            totals != nullptr,
            0,
            0,
            0};
  for (Index problem = thread_in_grid(); problem < members * k; problem += threads) {
    const Index member = problem / k, t = problem % k;
    auto design = [&](Index i, Index j) { return r[member * r_member + i * r_row + j * r_column]; };
    auto target = [&](Index i) { return rhs[member * rhs_member + i * rhs_row + t * rhs_target]; };
    auto least = [&](Index j) { return lower[member * lower_member + j * lower_column]; };
    auto greatest = [&](Index j) { return upper[member * upper_member + j * upper_column]; };
    const double total = totals ? totals[member * total_member + t * total_target] : 0.0;
    double unit = 0, size = 0, largest = 0, of_target = 0;
    for (Index j = 0; j < p; ++j) {
      scale[j] = 0;
      for (Index i = 0; i < q; ++i) scale[j] = fmax(scale[j], fabs(design(i, j)));
      largest = fmax(largest, scale[j]);
    }
    for (Index i = 0; i < q; ++i) of_target = fmax(of_target, fabs(target(i)));
    for (Index j = 0; j < p; ++j) {
      if (totals) scale[j] = fmax(scale[j], least_size * fmin(of_target / fabs(total), largest));
      if (scale[j] && (!unit || scale[j] < unit)) unit = scale[j];
    }
    unit = unit ? unit : 1.0, d.total = unit * total;
    for (Index j = 0; j < p; ++j) {
      if (!scale[j]) scale[j] = unit;
      d.low[j] = least(j) * scale[j], d.high[j] = greatest(j) * scale[j], d.shares[j] = unit / scale[j];
      for (Index i = 0; i < d.rows; ++i) d.work(i, j) = i < q ? design(i, j) / scale[j] : d.shares[j];
    }
    for (Index i = 0; i < d.rows; ++i)
      d.work(i, p) = i < q ? target(i) : d.total, size = fmax(size, fabs(d.work(i, p)));

    d.start(clear);
    bool is_solved = false;
    double rising = 0;
    for (Index step = 0; step < most_steps && !is_solved; ++step) {
      const double margin = margin_share * (size + d.find_goal()), direction = rising;
      rising = 0;
      if (direction && !((d.goal[d.count - 1] - d.x[d.column(d.count - 1)]) * direction > margin)) {
        d.state[d.column(--d.count)] = BARRED;
        continue;
      }
      for (Index j = 0; direction && j < p; ++j) d.state[j] = d.state[j] == FREE ? FREE : HELD;
      if (!d.move(margin)) rising = d.release_best(2 * margin, noise, tie), is_solved = !rising;
    }

    double length = 0;
    double* x = out + problem * p;
    for (Index j = 0; j < p; ++j) {
      x[j] = !is_solved            ? not_a_number()
             : d.x[j] <= d.low[j]  ? least(j)
             : d.x[j] >= d.high[j] ? greatest(j)
                                   : d.x[j] / scale[j];
    }
    for (Index turn = 0; totals && turn < p; ++turn) {  // what rounding has left of the total
      double missing = total, sum = 0;
      for (Index j = 0; j < p; ++j) missing -= x[j], sum += fabs(x[j]);
      Index best = -1;
      auto is_free = [&](Index j) { return least(j) < x[j] && x[j] < greatest(j); };
      for (Index j = 0; j < p && fabs(missing) > margin_share * p * sum; ++j) {
        if (!(missing > 0 ? x[j] < greatest(j) : x[j] > least(j))) continue;
        if (best < 0 || is_free(j) > is_free(best) || (is_free(j) == is_free(best) && scale[j] < scale[best])) best = j;
      }
      if (best < 0) break;
      x[best] = fmin(fmax(x[best] + missing, least(best)), greatest(best));
    }
    for (Index i = 0; i < q; ++i) {
      double miss = -target(i);
      for (Index j = 0; j < p; ++j) miss += design(i, j) * x[j];
      length = hypot(length, miss);
    }
    misfit[problem] = length;
  }
}

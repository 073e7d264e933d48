// Sums of products for segments of uneven length, such as groups and windows, and the steps around any sums.
#include "../table.cuh"

// The weighted mean of about `sample_rows` evenly spaced rows, rounded to T. A constant column's is exact.
template <typename T>
__global__ void __launch_bounds__(128) rough_means(TABLE_PARAMETERS(T), Index sample_rows, double* shift) {
  OPEN_TABLE(T);
  const Index task = thread_in_grid(), member = task / (p + k), column = task % (p + k);
  if (member >= members) return;
  const Member<T> rows = rows_of(member);
  const Index step = sample_rows ? greatest_of((rows.end - rows.begin) / sample_rows, 1) : 1;
  double anchor = 0, sum = 0, total = 0;
  for (Index row = rows.begin; row < rows.end; row += step) {
    const double weight = rows.weight(row), value = rows.at(row, column);
    if (weight == 0) continue;
    if (total == 0) anchor = value;
    sum += weight * (value - anchor), total += weight;
  }
  shift[task] = T(total == 0 ? 0.0 : anchor + sum / total);
}

// For cuBLAS: [1 | x | y] less any shift, times the root of the weight.
template <typename T>
__global__ void __launch_bounds__(128) shift_rows(TABLE_PARAMETERS(T), const double* shift, double* shifted) {
  OPEN_TABLE(T);
  const Index task = thread_in_grid(), width = p + k + 1, column = task % width - 1;
  const Index row = task / width % n, member = task / width / n;
  if (member >= members) return;
  const Member<T> rows = rows_of(member);
  const double value = column < 0 ? 1.0 : rows.at(row, column) - shift[member * (p + k) + column];
  shifted[task] = rows.weight(row) == 0 ? 0.0 : rows.weights ? value * sqrt(rows.weight(row)) : value;
}

// Kahan's, since one thread adds all the terms.
struct CompensatedSum {
  double total, excess;
  __device__ __forceinline__ void add(double term) {
    const double corrected = term - excess, sum = total + corrected;
    excess = (sum - total) - corrected, total = sum;
  }
};

// `sums` is (members, p + 2, m + 1): the products of [1 | x] with [1 | x | y], and then a row of the count and each
// column's squares. With `tallies`, one more row has the sum of the roots of the decay's factors, and then of those
// themselves, over the rows in use. A thread takes one entry of a `run` of segments, whose starts and stops must not
// decrease.
//
// Segments that hold one row in common are shifted by it. Each is a sum forwards from the first one's stop plus a sum
// backwards from there. Nothing is subtracted, so a row outside a segment leaves no trace in it. Long stretches are
// read from the sums of whole chunks of `chunk_rows`, which an earlier launch took about `given_shift`.
template <typename T>
__global__ void __launch_bounds__(128, 4)
    segment_sums(TABLE_PARAMETERS(T), Index run, Index centre, Index tallies, const double* given_shift,
                 Index chunk_rows, const double* chunk_shift, const double* chunk_sums, double* shift, double* sums) {
  OPEN_TABLE(T);
  const Index m = p + k, entries = (p + 2 + tallies) * (m + 1), entry = thread_in_grid() % entries;
  const Index per_owner = chosen ? members : segments, runs = (per_owner + run - 1) / run;
  const Index task = thread_in_grid() / entries, base = task / runs * per_owner;
  const Index run_begin = base + task % runs * run, run_end = least_of(run_begin + run, base + per_owner);
  if (run_begin >= members) return;

  const Index count_entry = (p + 1) * (m + 1), tally_entry = (p + 2) * (m + 1);
  const bool counts = entry == count_entry || entry >= tally_entry;
  const Index b = counts ? 0 : entry % (m + 1), a = entry / (m + 1) > p ? b : entry / (m + 1);
  // Sums are weighted as at one time, and moved to each segment's own as they are written.
  double now = 0;
  const double own_rate = entry == count_entry ? 0.0 : entry == tally_entry ? rate / 2 : rate;
  auto decayed = [&](Index row, double value, double sign = 1) {
    return times ? value * exp2(sign * own_rate * (times[row] - now)) : value;
  };
  const Member<T> rows = rows_of(run_begin);
  const Index first_chunk = chunk_sums ? owner_of(run_begin) * (n / chunk_rows) : 0;
  auto chunk_at = [&](Index row) { return first_chunk + row / chunk_rows; };

  double a_shift = 0, b_shift = 0;
  auto add_rows = [&](CompensatedSum& sum, Index row, Index end) {
    const Index first_whole = chunk_sums ? (row + chunk_rows - 1) / chunk_rows * chunk_rows : end;
    while (row < end) {
      if (row >= first_whole && row + chunk_rows <= end) {
        const double *own = chunk_sums + chunk_at(row) * entries, *own_shift = chunk_shift + chunk_at(row) * m;
        const double a_gap = a ? own_shift[a - 1] - a_shift : 0.0, b_gap = b ? own_shift[b - 1] - b_shift : 0.0;
        row += chunk_rows;
        if (own[count_entry])
          sum.add(decayed(row - 1, own[entry] + (a_gap * own[b] + b_gap * own[a]) + own[0] * a_gap * b_gap));
        continue;
      }
      if (const double weight = rows.own_weight(row); weight != 0) {
        const double left = a ? rows.at(row, a - 1) - a_shift : 1.0, right = b ? rows.at(row, b - 1) - b_shift : 1.0;
        sum.add(decayed(row, counts ? 1.0 : weight * left * right));
      }
      ++row;
    }
  };
  auto last_in_use = [&](Index begin, Index end) {
    while (end > begin && rows.own_weight(end - 1) == 0) {
      const bool skips = chunk_sums && end % chunk_rows == 0 && !chunk_sums[chunk_at(end - 1) * entries + count_entry];
      end -= skips ? chunk_rows : 1;
    }
    return end > begin ? end - 1 : -1;
  };

  for (Index first = run_begin, stop, unused_until = 0; first < run_end; first = stop) {
    const Index pivot = rows_of(first).end,
                anchor = last_in_use(greatest_of(rows_of(first).begin, unused_until), pivot);
    for (stop = first + 1; stop < run_end && rows_of(stop).begin <= anchor;) ++stop;
    if (anchor < 0) unused_until = pivot;
    now = rows_of(first).now;
    auto shift_of = [&](Index column) {
      if (!column || !centre || anchor < 0) return 0.0;
      return given_shift ? given_shift[first * m + column - 1] : rows.at(anchor, column - 1);
    };
    a_shift = shift_of(a), b_shift = shift_of(b);

    CompensatedSum entering = {}, leaving = {};
    for (Index member = first, row = pivot; member < stop; row = rows_of(member++).end) {
      add_rows(entering, row, rows_of(member).end);
      sums[member * entries + entry] = anchor < 0 ? 0.0 : decayed(rows_of(member).end - 1, entering.total, -1);
      if (entry <= m && b) shift[member * m + b - 1] = b_shift;
    }
    for (Index member = stop - 1, row = pivot; member >= first && anchor >= 0; row = rows_of(member--).begin) {
      add_rows(leaving, rows_of(member).begin, row);
      sums[member * entries + entry] += decayed(rows_of(member).end - 1, leaving.total, -1);
    }
  }
}

// From `Sums` of any strides to a `Scatter`. A thread takes one product, or in one more row, one column. The
// shift is copied only for `chosen` members.
__global__ void __launch_bounds__(128)
    centre_sums(Index members, Index p, Index k, Index centre, double unit_error, const Index* chosen,
                const double* shift, const double* count, Index count_member, const double* weight, Index weight_member,
                const double* linear, Index linear_member, Index linear_column, const double* products,
                Index product_member, Index product_row, Index product_column, const double* squares,
                Index square_member, Index square_column, double* shift_out, double* count_out, double* weight_out,
                double* offset_out, double* products_out, double* squares_out, double* rounding) {
  const Index m = p + k, j = thread_in_grid() % m, i = thread_in_grid() / m % (p + 1);
  const Index member = thread_in_grid() / m / (p + 1);
  if (member >= members) return;
  const Index source = chosen ? chosen[member] : member;
  const double total = weight[source * weight_member];
  auto sum = [&](Index column) { return centre ? linear[source * linear_member + column * linear_column] : 0.0; };
  auto offset = [&](Index column) { return sum(column) / (total > 0 ? total : 1.0); };
  auto product = [&](Index row) { return products[source * product_member + row * product_row + j * product_column]; };
  if (i < p) {
    products_out[(member * p + i) * m + j] = product(i) - offset(i) * sum(j);
    return;
  }
  const double raw = j < p ? product(j) : squares[source * square_member + (j - p) * square_column];
  offset_out[member * m + j] = offset(j), rounding[member * m + j] = unit_error * raw;
  if (chosen) shift_out[member * m + j] = shift[source * m + j];
  if (j >= p) squares_out[member * k + j - p] = raw - offset(j) * sum(j);
  if (j == 0) count_out[member] = count[source * count_member], weight_out[member] = total;
}

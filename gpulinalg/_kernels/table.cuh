// The rows of a `Ragged`, as kernel parameters and one member at a time.
#include "triangles.cuh"

template <typename T>
struct Member {
  const T *x, *y;
  const double* weights;
  Index x_row, x_column, y_row, y_column, weight_row, p, begin, end;
  const double* times;
  double rate, now;

  // Of [x | y].
  __device__ __forceinline__ double at(Index row, Index column) const {
    return column < p ? x[row * x_row + column * x_column] : y[row * y_row + (column - p) * y_column];
  }

  // Before any decay. A negative one becomes NaN.
  __device__ __forceinline__ double own_weight(Index row) const {
    const double given = weights ? weights[row * weight_row] : 1.0;
    return given < 0 ? not_a_number() : given;
  }

  __device__ __forceinline__ double weight(Index row) const {
    return times ? own_weight(row) * exp2((times[row] - now) * rate) : own_weight(row);
  }

  // One of so many runs of its rows. A short member fills the first few, and leaves the others empty.
  __device__ __forceinline__ Member part(Index number, Index parts, Index least_rows) const {
    const Index rows = greatest_of((end - begin + parts - 1) / parts, least_rows);
    Member some = *this;
    some.begin = least_of(begin + number * rows, end), some.end = least_of(some.begin + rows, end);
    return some;
  }
};

#define TABLE_PARAMETERS(T)                                                                                         \
  const T *x, Index x_member, Index x_row, Index x_column, const T *y, Index y_member, Index y_row, Index y_column, \
      const double *weights, Index weight_member, Index weight_row, const Index *starts, const Index *stops,        \
      const Index *chosen, const double *times, double rate, Index segments, Index members, Index n, Index p, Index k

// Defines owner_of(member), its place in the block, and rows_of(member).
#define OPEN_TABLE(T)                                                                              \
  auto owner_of = [&](Index member) { return (chosen ? chosen[member] : member) / segments; };     \
  auto rows_of = [&](Index member) {                                                               \
    const Index owner = owner_of(member), segment = (chosen ? chosen[member] : member) % segments; \
    return Member<T>{x + owner * x_member,                                                         \
                     y + owner * y_member,                                                         \
                     weights ? weights + owner * weight_member : nullptr,                          \
                     x_row,                                                                        \
                     x_column,                                                                     \
                     y_row,                                                                        \
                     y_column,                                                                     \
                     weight_row,                                                                   \
                     p,                                                                            \
                     starts ? starts[segment] : 0,                                                 \
                     starts ? stops[segment] : n,                                                  \
                     times,                                                                        \
                     rate,                                                                         \
                     times ? times[greatest_of(stops[segment] - 1, 0)] : 0.0};                     \
  }

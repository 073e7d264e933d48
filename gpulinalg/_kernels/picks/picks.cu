// One greedy pick in one launch. portable.py defines the arithmetic.
//
// All blocks bring their candidates' norms up to date and offer their best. The last block to finish takes the best of
// those, and works out the direction by which the next launch updates the norms. Steps from `count` on are exchanges,
// and the step before each gives up its pick.
#include "../triangles.cuh"

constexpr int THREADS = 256;
// How a step comes by the norms.
constexpr Index DOWNDATED = 0, AFRESH = 1, GIVEN = 2;

// The directions that came and went. Matrices are kept both ways round, so that threads always read neighbours.
struct Span {
  Matrix moved, by_column;  // (3 count, width) and its transpose
  Index count, moves;

  __device__ __forceinline__ double sign(Index move) const { return move >= count && (move - count) % 2 == 0 ? -1 : 1; }

  // Take a vector off the span, twice. `along` has room for the moves.
  template <typename Threads>
  __device__ __forceinline__ void project(double* vector, double* along) const {
    for (int round = 0; round < 2; ++round) {
      Threads::sync();
      Threads::each(moves, [&](Index move) {
        double total = 0;
        for (Index d = 0; d < moved.width; ++d) total += vector[d] * by_column(d, move);
        along[move] = sign(move) * total;
      });
      Threads::sync();
      Threads::each(moved.width, [&](Index d) {
        double total = 0;
        for (Index move = 0; move < moves; ++move) total += along[move] * moved(move, d);
        vector[d] -= total;
      });
    }
    Threads::sync();
  }
};

__device__ __forceinline__ double dot(const double* a, const double* b, Index b_step, Index length) {
  double total = 0;
  for (Index i = 0; i < length; ++i) total += a[i] * b[i * b_step];
  return total;
}

// `inside` is (size, total), and `target` is (targets, size) or null. `norms` is (4, total): what is left of each
// candidate, its reach, its floor, and whether it is taken. `room` is (any, 2 width + 3 count + targets), with a row
// for each warp of a step that is AFRESH. `flags` holds the blocks that have finished, and whether picks are dependent.
__global__ void __launch_bounds__(THREADS)
    pick_next(Index step, Index steps, Index count, Index total, Index size, Index targets, Index how, Index per_block,
              double noise, double downdate_limit, double least_independence, double tie, const double* inside,
              const double* outside, const double* squares, const double* largest, const double* target,
              const double* target_by_column, InOut<double> norms, InOut<double> moved, InOut<double> moved_by_column,
              InOut<double> pulls, InOut<double> duals_out, InOut<Index> picks, InOut<int> flags, double* offers,
              double* room) {
  using Block = Team<THREADS>;
  using Lanes = Team<WARP>;
  const bool exchanges = step >= count;
  if (exchanges && atomicAdd(flags + 1, 0)) return;
  const Index width = size + count, slot = step % count, room_width = 2 * width + 3 * count + targets;
  Span span{{moved, width}, {moved_by_column, 3 * count}, count, exchanges ? count + 2 * slot + 1 : step};
  double *left = norms, *reach = left + total, *floor = reach + total, *taken = floor + total;
  auto noise_of = [&](Index i) { return square(noise) * squares[i] + square(square(noise) / total) * *largest; };
  const Index begin = blockIdx.x * per_block, end = least_of(begin + per_block, total);

  for (Index i = begin + threadIdx.x / WARP; how == AFRESH && i < end; i += THREADS / WARP) {
    double* rest = room + Lanes::task() * room_width;
    Lanes::each(width, [&](Index d) { rest[d] = d < size ? inside[d * total + i] : 0.0; });
    span.project<Lanes>(rest, rest + width);
    const double own = Lanes::sum_of(width, [&](Index d) { return square(rest[d]); }) + outside[i];
    const double reached =
        Lanes::sum_of(targets, [&](Index t) { return square(dot(rest, target_by_column + t, targets, size)); });
    if (lane_index() == 0) left[i] = own, reach[i] = reached;
    __syncwarp();
  }
  __syncthreads();

  // Of equal gains the first wins.
  double gain = -3, negated_index = 0;
  auto agree = [&] {
    const double top = Block::max(gain);
    negated_index = Block::max(gain == top ? negated_index : -LARGEST), gain = top;
  };
  for (Index i = begin + threadIdx.x; i < end; i += THREADS) {
    for (Index move = span.moves - (exchanges ? 2 : 1); how == DOWNDATED && move < span.moves; ++move) {
      const double along = dot(&span.moved(move, 0), inside + i, total, size), signed_along = span.sign(move) * along;
      left[i] -= signed_along * along;
      if (target) reach[i] -= signed_along * dot(pulls + move % 2 * size, inside + i, total, size);
    }
    if (how != DOWNDATED) floor[i] = fmax(noise_of(i), downdate_limit * left[i]);
    if (!step) taken[i] = 0;
    const double own = taken[i]                ? -2.0
                       : !(left[i] > floor[i]) ? -1.0
                       : target                ? fabs(reach[i]) * (1 / left[i] + tie / squares[i])
                                               : left[i];
    if (own > gain) gain = own, negated_index = -double(i);
  }
  agree();

  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    offers[2 * blockIdx.x] = gain, offers[2 * blockIdx.x + 1] = negated_index;
    __threadfence();
    is_last = atomicAdd(flags + 0, 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (!is_last) return;

  const volatile double* offered = offers;
  gain = -3;
  Block::each(gridDim.x, [&](Index block) {
    if (offered[2 * block] > gain) gain = offered[2 * block], negated_index = offered[2 * block + 1];
  });
  agree();
  const Index best = Index(-negated_index);

  double* fresh = room + (how == AFRESH ? Lanes::task() - threadIdx.x / WARP : 0) * room_width;
  double *pull = fresh + width, *along = pull + width, *image = along + 3 * count;
  auto vector = [&](Index d) {
    return d < size ? inside[d * total + best] : d - size == slot ? sqrt(outside[best]) : 0.0;
  };
  // Add the direction of `fresh` to the span or remove it, as the next move's sign says.
  auto move = [&](double scale) {
    const double* q = &span.moved(span.moves, 0);
    Block::each(width, [&](Index d) { span.moved(span.moves, d) = span.by_column(d, span.moves) = fresh[d] * scale; });
    __syncthreads();
    if (target) {
      Block::each(targets, [&](Index t) { image[t] = dot(q, target_by_column + t, targets, size); });
      const double held = span.sign(span.moves) * Block::sum_of(targets, [&](Index t) { return square(image[t]); });
      Block::each(width, [&](Index d) { pull[d] = d < size ? dot(image, target + d, size, targets) : 0.0; });
      span.project<Block>(pull, along);
      Block::each(size, [&](Index d) { pulls[span.moves % 2 * size + d] = 2 * pull[d] - held * q[d]; });
    }
    ++span.moves;
  };
  // Row i of the duals, kept as column i, is orthogonal to every pick but the i-th.
  const Matrix duals{duals_out, count};
  auto turn_duals = [&](Index length, auto against, double scale) {
    __syncthreads();
    Block::each(length, [&](Index i) {
      double product = 0;
      for (Index d = 0; d < width; ++d) product += duals(d, i) * against(d);
      for (Index d = 0; d < width; ++d) duals(d, i) -= product * scale * fresh[d];
    });
    __syncthreads();
  };

  Block::each(width, [&](Index d) { fresh[d] = vector(d); });
  span.project<Block>(fresh, along);
  const double squared = Block::sum_of(width, [&](Index d) { return square(fresh[d]); });
  move(squared > noise_of(best) ? 1 / sqrt(squared) : 0.0);
  if (threadIdx.x == 0) {
    picks[step] = best, taken[best] = 1, atomicExch(flags + 0, 0);
    if (!exchanges && !(squared > fmax(square(least_independence) * squares[best], noise_of(best))))
      atomicExch(flags + 1, 1);
  }
  if (steps == count || step + 1 == steps) return;

  turn_duals(exchanges ? count : slot, vector, 1 / squared);
  Block::each(width, [&](Index d) { duals(d, slot) = fresh[d] / squared; });
  if (step + 1 < count) return;
  const Index next = (step + 1) % count;
  const double length = Block::sum_of(width, [&](Index d) { return square(fresh[d] = duals(d, next)); });
  move(1 / sqrt(length));
  turn_duals(count, [&](Index d) { return fresh[d]; }, 1 / length);
  if (threadIdx.x == 0) taken[picks[next]] = 0;
}

// The squares of the target that the first `count` moves leave, a warp for each row. `room` is (targets, 2 width).
__global__ void __launch_bounds__(128)
    missed_squares(Index count, Index size, Index targets, const double* target, InOut<double> moved,
                   InOut<double> moved_by_column, double* room, double* missed) {
  using Lanes = Team<WARP>;
  const Index t = Lanes::task(), width = size + count;
  if (t >= targets) return;
  double* rest = room + t * 2 * width;
  Lanes::each(width, [&](Index d) { rest[d] = d < size ? target[t * size + d] : 0.0; });
  Span{{moved, width}, {moved_by_column, 3 * count}, count, count}.project<Lanes>(rest, rest + width);
  const double squares = Lanes::sum_of(width, [&](Index d) { return square(rest[d]); });
  if (lane_index() == 0) missed[t] = squares;
}

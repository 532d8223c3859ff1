// Pooling folds the elements of each window; its gradient folds the windows of each element.
#include "tulle/topi/pooling.h"

#include <limits>

#include "expect.h"
#include "kernels/flat.h"
#include "ops/windows.h"
#include "schedule/cuda/schedules.h"
#include "schedule/loop_nest.h"
#include "shapes.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi {
namespace {

using Subscripts = std::vector<Expr>;
using Pair = std::array<Expr, 2>;
using Combine = Expr (*)(const Expr&, const Expr&);

// So few terms are written out. The stage is then element-wise, and fuses as such.
constexpr int64_t kMostWrittenOut = 16;
constexpr int64_t kMostPhases = 4;

bool is_short(const Pair& extents) {
  return constant_value(extents[0] * extents[1]).value_or(INT64_MAX) <= kMostWrittenOut;
}

/// Combines `term` at each step of a rectangle of `extents`, which is not empty.
Expr fold(Combine combine, const Expr& identity, const Pair& extents,
          const std::function<Expr(const Pair&)>& term) {
  if (!is_short(extents)) {
    const std::vector<Axis> axes{reduce_axis(0, extents[0], "rh"),
                                 reduce_axis(0, extents[1], "rw")};
    const Reducer reducer{
        [&](const auto& a, const auto& b) { return std::vector{combine(a[0], b[0])}; },
        [&](const auto&) { return std::vector{identity}; }};
    return reduce(reducer, {term({axes[0], axes[1]})}, axes)[0];
  }
  Expr total;
  for (int64_t down = 0; down < constant_value(extents[0]); ++down) {
    for (int64_t across = 0; across < constant_value(extents[1]); ++across)
      total = total.defined() ? combine(total, term({down, across})) : term({down, across});
  }
  return total;
}

DataType sum_type(DataType type, const Pair& extents) {
  return is_short(extents) ? working_type(type) : total_type(type);
}

Tensor rounded(const Tensor& x, DataType type) {
  return x.dtype() == type ? x : cast_elements(x, type);
}

/// Elements that lie `stride` apart along the last axis are in adjacent windows. On a CPU, vectors
/// of those read the windows' values without a gather.
void schedule_phases(const Placing& placing, int64_t stride) {
  const FusedGroup& group = placing.group;
  const Target& target = placing.target;
  Stage stage = placing.result();
  if (target.is_cuda())
    return cuda::schedule_dense(placing.schedule, {group.result, {}, group.stage}, target);
  constexpr double kTaskPoints = 4096;
  const std::vector<Axis> axes = stage.op().axes();
  const int64_t lanes = target.vector_lanes(working_type(group.product.dtype()));
  const auto [window, phase] = stage.split(axes[3], stride, Tail::kPeel);
  const auto [vector, lane] = stage.split(window, lanes, Tail::kMask);
  stage.reorder({vector, phase, lane}).unroll(phase).vectorize(lane);
  const auto images = static_cast<int64_t>(kTaskPoints / typical_points({axes[2], axes[3]})) + 1;
  stage.parallel(stage.split(stage.fuse({axes[0], axes[1]}), images, Tail::kGuard).first);
}

class Pool {
 public:
  Pool(Tensor x, Pooling pooling)
      : x_(std::move(x)), pooling_(std::move(pooling)), h_(pooling_.height_axis) {
    expect_rank(pooling_.name, "the input", x_, 4);
    if (h_ < 0 || h_ > 2)
      throw ValueError(pooling_.name, ": height_axis must be 0, 1 or 2, but is ", h_);
    if (x_.dtype().is_bool() || (!pooling_.is_max && !x_.dtype().is_float()))
      throw TypeError(pooling_.name, ": the input cannot be ", x_.dtype());
    shape_ = x_.shape();
    for (const int d : {0, 1}) {
      windows_[d] = windows_along(pooling_, d, x_.shape()[h_ + d]);
      shape_[h_ + d] = windows_[d].count;
      sizes_[d] = windows_[d].size;
    }
  }

  Tensor forward() const {
    if (pooling_.is_max) return rounded(maxima(), x_.dtype());
    const DataType type = sum_type(x_.dtype(), sizes_);
    const Tensor sums =
        over_elements(tulle::operator+, constant(type, 0), "pool.sum",
                      [&](const Expr& element, const auto&...) { return cast(type, element); });
    return rounded(divided(sums), x_.dtype());
  }

  Tensor gradient(const Tensor& dy) const {
    if (!dy.dtype().is_float())
      throw TypeError(pooling_.name, ": the gradient must be floating, but is ", dy.dtype());
    if (!same_shape(shape_, dy.shape())) {
      throw ValueError(pooling_.name, ": the gradient dy must have the result's shape ",
                       shape_text(shape_), ", but has ", shape_text(dy.shape()));
    }
    if (!pooling_.is_max) {
      const Tensor shares = divided(dy);
      return over_windows(dy.dtype(),
                          [&](const Subscripts& at, const Pair&) { return shares(at); });
    }
    const Tensor marks = winners();
    return over_windows(dy.dtype(), [&](const Subscripts& at, const Pair& step) {
      // The mark of a NaN is the complement of its number.
      return cast(dy.dtype(), select(max(marks(at), ~marks(at)) == number(step), dy(at), 0));
    });
  }

 private:
  /// For each window, combines `term` of its elements, the window and the steps from its start.
  Tensor over_elements(
      Combine combine, const Expr& identity, const char* name,
      const std::function<Expr(const Expr&, const Subscripts&, const Pair&)>& term) const {
    const auto whole_image = [&](const Subscripts& window) {
      return fold(combine, identity, {1, sizes_[0] * sizes_[1]}, [&](const Pair& flat) {
        const Pair step{flat[1] / sizes_[1], flat[1] % sizes_[1]};
        return term(x_(window[0], window[1], step[0], step[1]), window, step);
      });
    };
    // One loop fills vectors better than one for each short row.
    if (h_ == 2 && pooling_.output_size == Pooling::Pair{1, 1} && constant_value(sizes_[1]))
      return compute(shape_, whole_image, name);
    const auto value = [&](const Subscripts& window) {
      return fold(combine, identity, sizes_, [&](const Pair& step) {
        Subscripts at = window;
        for (const int d : {0, 1}) at[h_ + d] = windows_[d].start(window[h_ + d]) + step[d];
        Expr result = term(x_(at), window, step);
        for (const int d : {1, 0}) {
          const Expr& place = at[h_ + d];
          const Expr inside =
              place >= 0 && place < x_.shape()[h_ + d] && place < windows_[d].stop(window[h_ + d]);
          result = select(inside, result, identity);
        }
        return result;
      });
    };
    return compute(shape_, value, name);
  }

  /// For each element, sums `term` of its windows and the steps from their starts.
  Tensor over_windows(DataType result_type,
                      const std::function<Expr(const Subscripts&, const Pair&)>& term) const {
    const Pair overlaps{windows_[0].overlap, windows_[1].overlap};
    const Expr zero = constant(sum_type(result_type, overlaps), 0);
    const auto value = [&](const Subscripts& element) {
      return fold(tulle::operator+, zero, overlaps, [&](const Pair& back) {
        Subscripts at = element;
        Pair step;
        for (const int d : {0, 1}) {
          at[h_ + d] = windows_[d].last(element[h_ + d]) - back[d];
          step[d] = element[h_ + d] - windows_[d].start(at[h_ + d]);
        }
        Expr result = cast(zero.type(), term(at, step));
        for (const int d : {1, 0}) {
          const Expr& window = at[h_ + d];
          const Expr holds =
              window >= 0 && window < shape_[h_ + d] && element[h_ + d] < windows_[d].stop(window);
          result = select(holds, result, zero);
        }
        return result;
      });
    };
    Label label("pool_grad");
    const int64_t stride = windows_[1].stride;
    if (h_ == 2 && stride > 1 && stride <= kMostPhases && is_short(overlaps)) {
      label = with_nest(label.name, make_nest({}, [=](const Placing& placing) {
                          schedule_phases(placing, stride);
                        }));
    }
    return rounded(compute(x_.shape(), value, label), result_type);
  }

  Tensor maxima() const {
    const DataType type = working_type(x_.dtype());
    const Expr lowest = type.is_float() ? constant(type, -std::numeric_limits<double>::infinity())
                                        : min_value(type);
    return over_elements(tulle::max, lowest, "pool.max",
                         [&](const Expr& element, const auto&...) { return cast(type, element); });
  }

  /// Counts the elements of a window row by row.
  Expr number(const Pair& step) const {
    return cast(index_type_for({sizes_[0] * sizes_[1]}), step[0] * sizes_[1] + step[1]);
  }

  /// The number of each window's first maximum, or the complement of that of its last NaN.
  Tensor winners() const {
    const Tensor greatest = maxima();
    const Expr none = max_value(number({0, 0}).type());
    const auto mark = [&](const Expr& element, const Subscripts& window, const Pair& step) {
      return select(element == greatest(window), number(step),
                    select(math("isnan", {element}), ~number(step), none));
    };
    return over_elements(tulle::min, none, "pool.winner", mark);
  }

  Tensor divided(const Tensor& totals) const {
    const DataType type = working_type(totals.dtype());
    const auto value = [&](const Subscripts& at) {
      // Each fits 32 bits where it varies, and such integers convert a vector at a time.
      const auto divisor = [&](int d) {
        const Expr length = windows_[d].divisor(at[h_ + d]);
        const bool fits = index_type_for({sizes_[d]}).bits == 32;
        return cast(type, fits ? cast(DataType::signed_int(32), length) : length);
      };
      return cast(type, totals(at)) / (divisor(0) * divisor(1));
    };
    return compute(shape_, value, "pool.average");
  }

  Tensor x_;
  Pooling pooling_;
  int h_;
  std::array<Windows, 2> windows_;
  Pair sizes_;
  /// Of the result.
  Shape shape_;
};

}  // namespace

Tensor pool(const Tensor& x, const Pooling& pooling) { return Pool(x, pooling).forward(); }

Tensor pool_gradient(const Tensor& x, const Tensor& dy, const Pooling& pooling) {
  return Pool(x, pooling).gradient(dy);
}

}  // namespace tulle::topi

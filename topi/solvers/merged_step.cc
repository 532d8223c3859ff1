#include "solvers/merged_step.h"

#include "kernels/launcher.h"
#include "kernels/sums.h"
#include "schedule/loop_nest.h"

namespace tulle::topi::solvers {
namespace {

constexpr DataType kWide = DataType::floating(64);

/// u is q times the last step length, and so about as large as r, however large A is. Without a
/// preconditioner M, the last three are the three before.
enum Sum : uint8_t { kPQ, kRR, kRU, kUU, kRMR, kRMU, kUMU, kSums };

int count_of(bool weighted) { return weighted ? kSums : kRMR; }

/// On a GPU each block sums a part, and the transition adds those up.
int64_t parts_on(const Target& target) { return target.is_cuda() ? 256 : 1; }

/// The arguments that both passes start with.
struct Vectors {
  Vectors(DataType dtype, bool weighted)
      : p(placeholder(shape, dtype, "p")),
        q(placeholder(shape, dtype, "q")),
        r(placeholder(shape, dtype, "r")),
        arguments{state, p, q, r} {
    if (weighted) arguments.emplace_back(weights = placeholder(shape, dtype, "weights"));
  }

  Shape shape = vector_shape();
  Tensor state = state_placeholder();
  Tensor p, q, r, weights;
  std::vector<Argument> arguments;
};

Kernel define_measure(const Target& target, DataType dtype, bool weighted) {
  Vectors x(dtype, weighted);
  const int64_t parts = parts_on(target);
  const std::vector<Axis> axes = make_axes(parts > 1 ? Shape{parts} : Shape());
  const Axis step = reduce_axis(0, parts > 1 ? ceil_div(x.shape[0], parts) : x.shape[0], "i");
  const Expr i = parts > 1 ? axes[0] * step.end() + step : Expr(step);
  const auto wide = [&](const Tensor& vector) { return cast(dtype.with_precision(64), vector(i)); };
  const auto dot = [](const Expr& a, const Expr& b) { return real_part(conjugate(a) * b); };
  const Expr r = wide(x.r);
  const Expr u = x.state(int{kAlpha}) * wide(x.q);
  std::vector terms{dot(wide(x.p), wide(x.q)), dot(r, r), dot(r, u), dot(u, u)};
  if (weighted) {
    const Expr weight = real_part(wide(x.weights));
    terms.insert(terms.end(), {dot(r, weight * r), dot(r, weight * u), dot(u, weight * u)});
  }
  const std::vector<Tensor> sums =
      compute(axes, reduce(sums_side_by_side(), terms, {step}, parts > 1 ? i < x.shape[0] : Expr()),
              "dots");
  x.arguments.insert(x.arguments.end(), sums.begin(), sums.end());
  return {"cg_measure", sums, std::move(x.arguments)};
}

StateExpr both_transitions(const StateExpr& old, const std::vector<Expr>& sums) {
  // The prediction may have missed a residual that was lost in its rounding errors.
  StateExpr next = stop_if(old, sums[kRR] <= old[kThreshold], Stop::kReached);
  next = stop_if(next, sums[kRMR] <= 0.0, Stop::kIndefinitePreconditioner);
  next[kRho] = cast(old[kRho].type(), sums[kRMR]);
  next = cg_step_length(next, {}, sums[kPQ]);
  const Expr ratio = real_part(next[kAlpha]) / real_part(old[kAlpha]);
  const auto predicted = [&](int first) {
    return max(sums[first] - ratio * (2.0 * sums[first + 1] - ratio * sums[first + 2]),
               0x1p-52 * sums[first]);
  };
  return cg_direction(next, predicted(kRR), predicted(kRMR));
}

/// The lanes share the parts of `totals`, and then the slots of the state.
SharedNest in_one_warp(const Tensor& totals) {
  return make_nest({totals}, [=](const Placing& placing) {
    Stage state = placing.result();
    const auto [block, slot] = state.split(state.op().axes()[0], Target::kWarpSize);
    state.bind(block, LoopKind::kBlockX).bind(slot, LoopKind::kThreadX);
    Stage sums = placing.schedule[totals];
    const auto [step, lane] = sums.split(sums.op().reduce_axes()[0], Target::kWarpSize);
    sums.compute_at(state, block).unroll(step).bind(lane, LoopKind::kThreadX);
  });
}

Kernel define_transition(const Target& target, DataType wide, bool weighted) {
  const Tensor state = state_placeholder();
  const Tensor parts = placeholder({count_of(weighted), parts_on(target)}, kWide, "parts");
  const Axis part = reduce_axis(0, parts.shape()[1], "part");
  std::vector<Expr> sums(count_of(weighted));
  for (size_t kind = 0; kind < sums.size(); ++kind)
    sums[kind] = parts(static_cast<int>(kind), part);
  const std::vector<Tensor> totals =
      compute(make_axes({}), reduce(sums_side_by_side(), sums, {part}), "totals");
  for (size_t kind = 0; kind < sums.size(); ++kind) sums[kind] = totals[kind](Shape());
  if (!weighted) sums.insert(sums.end(), {sums[kRR], sums[kRU], sums[kUU]});
  const Tensor next = next_state(
      state, wide, [&](const StateExpr& old) { return both_transitions(old, sums); },
      target.is_cuda() ? with_nest("cg_step", in_one_warp(totals[0])) : "cg_step");
  return {"cg_step", {next}, {next, state, parts}};
}

/// Each output replaces the vector of its name.
Kernel define_update(const Target& target, DataType dtype, bool weighted) {
  Vectors v(dtype, weighted);
  const std::vector<Axis> axes = make_axes(v.shape);
  const Axis& i = axes[0];
  const Tensor x = placeholder(v.shape, dtype, "x");
  v.arguments.emplace_back(x);
  const Expr alpha = v.state(int{kAlpha});
  const Expr r = add_term(v.r(i), -alpha, v.q(i));
  std::vector values{add_term(x(i), alpha, v.p(i)),
                     add_term(weighted ? r * v.weights(i) : r, v.state(int{kBeta}), v.p(i)), r};
  if (target.is_cuda()) {
    const Tensor kept = placeholder(v.shape, dtype, "kept");
    v.arguments.emplace_back(kept);
    values.insert(values.begin(), select(v.state(int{kKeep}) != 0.0, x(i), kept(i)));
  }
  const std::vector<Tensor> outputs = compute(axes, values, "update");
  v.arguments.insert(v.arguments.end(), outputs.begin(), outputs.end());
  return {"cg_update", outputs, std::move(v.arguments)};
}

}  // namespace

MergedStep::MergedStep(const Setup& setup)
    : space_(setup.space),
      at_(setup.at),
      weights_(setup.inverse.weights),
      sums_(NDArray::empty({count_of(weights_.has_value()), parts_on(space_.kernels().target())},
                           kWide, space_.device())),
      measure_(compiled(space_.kernels().target(), define_measure, space_.dtype(),
                        weights_.has_value())),
      transition_(compiled(space_.kernels().target(), define_transition,
                           space_.dtype().with_precision(64), weights_.has_value())),
      update_(compiled(space_.kernels().target(), define_update, space_.dtype(),
                       weights_.has_value())) {
  const int64_t parts = sums_.shape()[1];
  for (int64_t first = 0; first < sums_.size(); first += parts)
    rows_.push_back(parts > 1 ? sums_.view({parts}, {1}, first) : sums_.view({}, {}, first));
}

void MergedStep::queue(const NDArray& p, const NDArray& q) {
  const auto run = [&](const runtime::Function& pass, const auto& rest) {
    const runtime::TensorView<1> state = space_.state();
    std::array<runtime::Value, 5 + kSums> arguments{state, p, q, at_.r};
    int count = 4;
    if (weights_) arguments.at(count++) = *weights_;
    for (const NDArray& array : rest) arguments.at(count++) = array;
    pass.call(arguments.data(), count);
  };
  run(measure_, rows_);
  space_.sum_over_processes(sums_);
  space_.advance(transition_, sums_);
  if (space_.device().is_cpu()) {
    space_.keep(at_.kept, at_.x);
    run(update_, std::array{at_.x, at_.x, p, at_.r});
  } else {
    run(update_, std::array{at_.x, at_.kept, at_.kept, at_.x, p, at_.r});
  }
}

}  // namespace tulle::topi::solvers

// Schedule::segment.
#include "ir/analyzer.h"
#include "te/reducer_laws.h"
#include "te/schedule_node.h"
#include "tulle/base/error.h"
#include "tulle/te/extern.h"

namespace tulle {
namespace {

/// The first segment that a row leaves to others. Cutting only after two keeps short rows whole.
Expr first_detached(const te::Offsets& offsets, int64_t length) {
  return offsets.first / length + 2;
}

/// For each segment, where its detached entries end (0 if it has none); and, if `with_rows`, whose
/// they are. Every segment starts in one row, which writes both, so nothing has to search.
std::vector<Tensor> describe_segments(const te::Offsets& offsets, int64_t length, const Expr& count,
                                      bool with_rows, const std::string& name) {
  std::vector<Tensor> outputs{placeholder({count}, DataType::signed_int(64), "ends")};
  if (with_rows) outputs.push_back(placeholder({count}, DataType::signed_int(64), "rows"));
  const Expr rows = offsets.row().end();
  StmtBuilder builder;
  builder.loop("row", 0, rows, LoopKind::kParallel, [&](const Expr& row) {
    const auto here = [&](const char* label, const Expr& offset) {
      return builder.let(label, ir::substitute(offset, {{offsets.row(), row}}));
    };
    const te::Offsets own{here("begin", offsets.first), here("end", offsets.last)};
    // The outer rows also answer for the positions that no row uses.
    const Expr first = select(row == 0, 0, max(ceil_div(own.first, length), 0));
    const Expr last = select(row == rows - 1, count, min(ceil_div(own.last, length), count));
    builder.loop("segment", first, last, LoopKind::kSerial, [&](const Expr& segment) {
      builder.store(
          outputs[0], {segment},
          select(segment >= first_detached(own, length), min(own.last, (segment + 1) * length), 0));
      if (with_rows) builder.store(outputs[1], {segment}, row);
    });
  });
  return extern_op({Tensor(te::loaded(offsets.first)->buffer)}, outputs, builder.finish(),
                   name + ".cuts");
}

}  // namespace

std::vector<Tensor> Schedule::segment(const Tensor& tensor, int64_t length) {
  te::StageNode& stage = node_->stage_of(tensor.op());
  te::require_unscheduled(*node_, stage, "segment");
  if (length < 1 || length > int64_t{1} << 40)
    throw ScheduleError("segment: the length must be positive and at most 2^40, but is ", length);
  const Operation original = stage.op;
  const Axis ragged = original.reduce_axes().size() == 1 ? original.reduce_axes()[0] : Axis();
  const std::optional<te::Offsets> offsets =
      ragged.defined() ? te::offsets_in(ragged.end() - ragged.begin()) : std::nullopt;
  if (!offsets || !offsets->row().defined() ||
      !provably_equal(ragged.end() - ragged.begin(), offsets->last - offsets->first) ||
      !ir::is_integer(original->reduction()->where(), 1)) {
    throw ScheduleError(
        "segment: stage ", stage.name(),
        " must reduce over one axis, from offsets[row] to offsets[row + 1], without a condition");
  }
  te::require_law(original, te::Law::kPartsMerge, "segment");
  const ir::Reduce& reduction = *original->reduction();
  const Axis row = offsets->row();
  const Expr position = ir::Variable::make("position");
  std::vector<Expr> values =
      ir::substitute(reduction.values(), {{ragged, ragged.begin() + position - offsets->first}});
  Expr positions;
  bool uses_row = false;
  for (Expr& value : values) {
    value = ir::Analyzer().simplify(value);
    if (!positions.defined()) positions = te::length_at(value, position);
    uses_row |= ir::uses(value, row);
  }
  if (!positions.defined())
    throw ScheduleError("segment: stage ", stage.name(),
                        " reads no array by position, so the number of segments is unknown");

  const Expr count = select(row.end() > 0, ceil_div(positions, length), 0);
  const std::vector<Tensor> cuts =
      describe_segments(*offsets, length, count, uses_row, stage.name());
  std::vector<Axis> axes = make_axes({count}, {"segment"});
  const Axis inside = reduce_axis(axes[0] * length, cuts[0](axes[0]), ragged.name());
  ir::Substitution in_segment{{position, inside}};
  if (uses_row) in_segment[row] = to_index(cuts[1](axes[0]));
  std::vector<Expr> others;
  for (const Axis& axis : original.axes()) {
    if (axis.same_as(row)) continue;
    in_segment[axis] = axes.emplace_back(make_axes({axis.end()}, {axis.name()})[0]);
    others.push_back(axis);
  }
  std::vector<Tensor> sums =
      compute(axes,
              te::reduce_with(reduction.combiner, {inside}, ir::substitute(values, in_segment),
                              reduction.where()),
              stage.name() + ".segments");

  // One reduction over two ranges: the row's own positions, then its detached segments.
  const Axis phase = reduce_axis(0, 2, "phase");
  const Expr cut = first_detached(*offsets, length);
  const Axis step = reduce_axis(
      select(phase == 0, offsets->first, cut),
      select(phase == 0, min(offsets->last, cut * length), ceil_div(offsets->last, length)),
      ragged.name());
  others.insert(others.begin(), step);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = select(phase == 0, ir::substitute(values[i], {{position, step}}), sums[i](others));

  te::StageNode& first = node_->insert(node_->position_of(stage), cuts[0].op());
  if (!stage.trusted) first.checks_for = original;
  te::StageNode& second = node_->insert(node_->position_of(stage), sums[0].op());
  second.trusted = true;
  second.accumulation = stage.accumulation;
  te::redefine(
      *node_, stage,
      te::reduce_with(te::merging(reduction.combiner), {phase, step}, values, reduction.where()));
  stage.trusted = true;
  return sums;
}

}  // namespace tulle

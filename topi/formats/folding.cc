#include "formats/folding.h"

namespace tulle::topi::formats {

Expr Folding::width() const {
  return is_vector() ? 1 : dense.shape()[batch_axes + (dense_transposed ? 0 : 1)];
}

Expr Folding::element(At batch, const Expr& k, const Expr& j) const {
  const Shape inner = is_vector() ? Shape{k} : dense_transposed ? Shape{j, k} : Shape{k, j};
  return dense(joined(lag ? Shape{batch[0] - *lag} : batch, inner));
}

Expr Folding::reduced(const Slot& slot, At batch, const Expr& j, const std::vector<Axis>& axes,
                      const Expr& where) const {
  const Expr value = cast(type(), slot.value);
  const Expr& is_stored = slot.is_stored;
  if (is_product()) {
    // Padding must not meet the dense operand, which may be infinite there or end before it. With
    // a zero in its place, the loop keeps its plain multiply-add.
    const Expr met =
        is_stored.defined() ? select(is_stored, slot.factor, constant(type(), 0)) : slot.factor;
    return sum(value * met, axes, where);
  }
  const Expr each =
      term ? term({slot.row, slot.column, value, slot.factor, place(batch, slot.row, j)})
           : value * slot.factor;
  if (!is_stored.defined()) return merged(each, axes, where);
  return merged(each, axes, where.defined() ? where && is_stored : is_stored);
}

Expr Folding::merged(const Expr& part, const std::vector<Axis>& axes, const Expr& where) const {
  return reducer ? reduce(*reducer, {part}, axes, where)[0] : sum(part, axes, where);
}

Expr Folding::merged_pair(const Expr& a, const Expr& b) const {
  return reducer ? cast(a.type(), reducer->combine({a}, {b}).at(0)) : a + b;
}

Axis Folding::between(const Tensor& starts, const Expr& i, const Expr& count,
                      const char* label) const {
  if (target.checked) return reduce_axis(starts(i), starts(i + 1), label);
  return reduce_axis(min(max(to_index(starts(i)), 0), count), min(to_index(starts(i + 1)), count),
                     label);
}

Tensor Folding::stage(const Shape& shape, std::vector<std::string> names, const Label& label,
                      const std::function<Expr(At, At)>& value) const {
  const Shape batches(dense.shape().begin(), dense.shape().begin() + batch_axes);
  names.insert(names.begin(), batch_axes, "batch");
  const std::vector<Axis> axes = make_axes(joined(batches, shape), names);
  const auto split = axes.begin() + batch_axes;
  return compute(axes, {value({axes.begin(), split}, {split, axes.end()})}, label)[0];
}

std::vector<Expr> Folding::place(At batch, const Expr& row, const Expr& j) const {
  return joined(batch, is_vector()         ? Shape{row}
                       : result_transposed ? Shape{j, row}
                                           : Shape{row, j});
}

Tensor Folding::result(const Expr& rows, const Total& total, SharedNest nest) const {
  const auto finished = [&](At batch, At at) {
    const Expr j = is_vector() ? 0 : at[result_transposed ? 0 : 1];
    const Expr value = total(batch, at[result_transposed ? 1 : 0], j);
    return finish ? finish(value, joined(batch, at)) : value;
  };
  std::vector<std::string> names{"row", "j"};
  if (result_transposed) std::swap(names[0], names[1]);
  if (is_vector()) names.pop_back();
  return stage(place({}, rows, width()), names, with_nest(name, std::move(nest), name), finished);
}

Folding Folding::part(const std::string& part_name) const {
  Folding copy = *this;
  copy.finish = nullptr;
  copy.name = part_name;
  return copy;
}

Axis Folding::share_out(Stage result, const Axis& task) const {
  std::vector<Axis> loops(result.loops().begin(), result.loops().begin() + (lag ? 0 : batch_axes));
  loops.push_back(task);
  const Axis all = loops.size() == 1 ? task : result.fuse(loops);
  result.parallel(all);
  return all;
}

}  // namespace tulle::topi::formats

// The tensors of the format "spans", and its fold.
#include "formats/spans/spans.h"

namespace tulle::topi::formats {
namespace span_format {
namespace {

void declare_arrays(const Inspection& inspection, DataType dtype, LaidOutMatrix& matrix) {
  const int64_t lanes = inspection.layout.parameters.at("lanes");
  const int64_t window = inspection.layout.parameters.at("window");
  const int slots = slots_of_step(inspection.layout);
  const Expr windows = ceil_div(matrix.rows, window);
  const Expr steps = var("matrix_steps");
  matrix.values = placeholder({steps, slots * lanes}, dtype, "values");
  matrix.structure = placeholders_like(inspection, {{"codes", {steps, lanes}},
                                                    {"origins", {steps, slots}},
                                                    {"starts", {windows * (window / lanes) + 1}},
                                                    {"rows", {windows, window}},
                                                    {"places", {windows, window}}});
}

/// Of a lane's entry within its span.
Expr offset_of(const Folding& folding, const Expr& step, const Expr& slot, const Expr& lane) {
  const Expr word = folding.matrix.structure[kCodes](step, lane);
  return to_index(word >> cast(word.type(), bits_of_code(folding.matrix.layout) * slot)) %
         folding.parameter("lanes");
}

Tensor fold_slices(const Folding& folding, const Tensor& factors) {
  const LaidOutMatrix& matrix = folding.matrix;
  const std::vector<Tensor>& structure = matrix.structure;
  const int64_t lanes = folding.parameter("lanes");
  const int64_t window = folding.parameter("window");
  const int bits = bits_of_code(matrix.layout);
  const auto total = [&](At batch, At at) {
    const Expr slice = at[1] * (window / lanes) + at[2];
    const Expr& lane = at[3];
    const Axis step = folding.between(structure[kStarts], slice, matrix.values.shape()[0], "step");
    const Axis slot = reduce_axis(0, slots_of_step(matrix.layout), "slot");
    const Expr word = structure[kCodes](step, lane);
    const Slot entry{
        at[1] * window + to_index(structure[kRows](at[1], at[2] * lanes + lane)),
        to_index(structure[kOrigins](step, slot)) + offset_of(folding, step, slot, lane),
        matrix.values(step, slot * lanes + lane), factors(joined(batch, {at[0], step, slot, lane})),
        (word << cast(word.type(), 32 - bits * (slot + 1))) >= 0};
    return folding.reduced(entry, batch, at[0], {step, slot});
  };
  return folding.stage({folding.width(), structure[kRows].shape()[0], window / lanes, lanes},
                       {"j", "window", "slice", "lane"}, "sums", total);
}

Tensor fold_spans(const Folding& folding) {
  const LaidOutMatrix& matrix = folding.matrix;
  const int64_t lanes = folding.parameter("lanes");
  const int64_t window = folding.parameter("window");
  const Tensor& origins = matrix.structure[kOrigins];
  Stages stages;
  stages.packed = folding.stage(
      {folding.width(), matrix.columns + lanes}, {"j", "k"}, "packed", [&](At batch, At at) {
        return select(at[1] < matrix.columns, folding.factor(batch, at[1], at[0]), 0);
      });
  const Shape each_slot{folding.width(), origins.shape()[0], origins.shape()[1], lanes};
  // A stage of its own, so that a span is one vector, and to pick from it is to shuffle.
  stages.spans =
      folding.stage(each_slot, {"j", "step", "slot", "offset"}, "spans", [&](At batch, At at) {
        return stages.packed(joined(batch, {at[0], to_index(origins(at[1], at[2])) + at[3]}));
      });
  // Another, so that every lane picks without waiting for a mask.
  stages.factors =
      folding.stage(each_slot, {"j", "step", "slot", "lane"}, "factors", [&](At batch, At at) {
        return stages.spans(
            joined(batch, {at[0], at[1], at[2], offset_of(folding, at[1], at[2], at[3])}));
      });
  stages.sums = fold_slices(folding, stages.factors);
  const auto total = [&](At batch, const Expr& row, const Expr& j) {
    const Expr place = to_index(matrix.structure[kPlaces](row / window, row % window)) % window;
    return stages.sums(joined(batch, {j, row / window, place / lanes, place % lanes}));
  };
  return folding.result(matrix.rows, total, nest_on_cpu(folding, stages));
}

}  // namespace
}  // namespace span_format

Format spans() {
  return {"spans",
          {{"lanes", 8, 4, span_format::kMaxLanes},
           {"window", 64, span_format::kMaxLanes, span_format::kWidestWindow}},
          span_format::inspect,
          span_format::declare_arrays,
          span_format::fold_spans,
          span_format::claim,
          span_format::rivals};
}

}  // namespace tulle::topi::formats

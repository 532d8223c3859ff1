// A matrix's products as something to read or to ship, without running them.
#include <algorithm>
#include <iomanip>

#include "matrix/contents.h"
#include "matrix/operands.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"
#include "tulle/topi/prepared.h"

namespace tulle::topi {

std::string Explanation::text() const {
  std::ostringstream out;
  out << std::fixed << std::setprecision(1);
  out << "format:   " << matrix::to_text(layout) << '\n';
  out << "schedule: " << (choices.empty() ? "default" : matrix::to_text(choices)) << '\n';
  out << "reason:   " << reason << '\n';
  out << "target:   " << target << '\n';
  out << "matrix:   " << rows << " x " << columns << ", " << entries << " entries\n";
  out << "rows:     mean length " << statistics.mean << ", deviation " << statistics.deviation
      << ", longest " << statistics.longest << ", " << statistics.empty_rows << " empty\n\n";
  return out.str() + ir;
}

Explanation SparseMatrix::explain(Side side, const DLTensor& dense, std::optional<DataType> result,
                                  const ProductOptions& options) const {
  // Only the shape and the type count, so there need not be any elements.
  DLTensor described = dense;
  described.data = &described;
  described.byte_offset = 0;
  runtime::checked_array(described, "explain: the dense operand");
  const DataType dense_type = runtime::from_dl_type(dense.dtype).value_or(DataType());
  const matrix::Calls calls = matrix::calls_for(dense, matrix::contracted_axis(*this, side, dense));
  const DataType result_dtype = result.value_or(result_type(dense_type));
  const Job job{contents_->value_type(dense_type, result_dtype), dense_type, calls.transposed,
                class_of_width(calls.width)};
  const matrix::Task task{with_options(job, options), result_dtype};

  const bool runs_transposed = transposed_ != (side == Side::kRight);
  const matrix::Structure& structure = contents_->structure_for(runs_transposed, task.job);
  const Plan plan = contents_->plan(runs_transposed, task, calls.width);
  const LaidOutMatrix laid_out =
      matrix::declare_any(structure.inspected(plan.layout), task.job.matrix_type);
  const Target& machine = *contents_->setting().target;
  const sparse::Pattern& used = structure.pattern();
  return {laid_out.layout,
          plan.choices,
          plan.reason + (task.job.extended ? " Sums are made in extended precision." : ""),
          target(),
          used.rows,
          used.columns,
          used.entries(),
          sparse::row_statistics(used),
          matrix::define_product(laid_out, plan, task, machine).lower(machine).text()};
}

runtime::Module SparseMatrix::compile(Form form, DataType dense, const std::string& name,
                                      int64_t width) const {
  if (width < 1) throw ValueError("compile: the width must be at least 1, but is ", width);
  // The plan for width 1 is that of a vector.
  width = std::max<int64_t>(width, 2);
  const bool is_linear = form == Form::kLinear;
  // Constant sizes make the runtime check the shapes of x and y, which is all that stands between
  // a caller and a kernel without index checks.
  ProductRequest request{is_linear ? Side::kRight : Side::kLeft, {columns()}, dense};
  Shape shape{columns()};
  if (form != Form::kVector) {
    request.dense_shape.insert(request.dense_shape.begin() + (is_linear ? 0 : 1), width);
    shape.insert(shape.begin() + (is_linear ? 0 : 1), size_var("n", width));
  }
  request.transposed = is_linear;
  request.may_tune = false;
  request.is_portable = true;
  const PreparedProduct prepared(*this, request);
  const Tensor x = placeholder(shape, dense, "x");
  const auto [y, placeholders] = prepared.define(x);

  std::vector<Argument> arguments{x, y};
  arguments.insert(arguments.end(), placeholders.begin(), placeholders.end());
  std::vector<runtime::Binding> constants;
  for (const runtime::NDArray& array : prepared.constants())
    constants.push_back({static_cast<int>(constants.size()) + 2, array});
  const Target& machine = prepared.target();
  return build(default_schedule({y}, machine), arguments, machine, name).bind(constants);
}

}  // namespace tulle::topi

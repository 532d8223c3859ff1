// A matrix's products as something to read or to ship, without running them.
#include <algorithm>
#include <iomanip>

#include "matrix/contents.h"
#include "matrix/operands.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"

namespace tulle::topi {
namespace {

matrix::Task task_for(const matrix::Contents& contents, DataType dense, DataType result,
                      bool transposed, int64_t width) {
  return {{contents.value_type(dense, result), dense, transposed, class_of_width(width)}, result};
}

}  // namespace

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

Explanation SparseMatrix::explain(Side side, const DLTensor& dense,
                                  std::optional<DataType> result) const {
  // Only the shape and the type count, so there need not be any elements.
  DLTensor described = dense;
  described.data = &described;
  described.byte_offset = 0;
  runtime::checked_array(described, "explain: the dense operand");
  const DataType dense_type = runtime::from_dl_type(dense.dtype).value_or(DataType());
  const matrix::Calls calls = matrix::calls_for(dense, matrix::contracted_axis(*this, side, dense));
  const matrix::Task task =
      task_for(*contents_, dense_type, result.value_or(result_type(dense_type)), calls.transposed,
               calls.width);

  const bool runs_transposed = transposed_ != (side == Side::kRight);
  const matrix::Structure& structure = contents_->structure(runs_transposed);
  const Plan plan =
      structure.plan({task, calls.width, contents_->setting(), contents_->data(runs_transposed)});
  const LaidOutMatrix laid_out =
      matrix::declare_any(structure.inspected(plan.layout), task.job.matrix_type);
  const Target& machine = *contents_->setting().target;
  const sparse::Pattern& used = structure.pattern();
  return {laid_out.layout,
          plan.choices,
          plan.reason,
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
  width = form == Form::kVector ? 1 : std::max<int64_t>(width, 2);
  const matrix::Task task =
      task_for(*contents_, dense, result_type(dense), form == Form::kLinear, width);
  const matrix::Structure& structure = contents_->structure(transposed_);
  Plan plan = structure.plan({task, width, contents_->setting(), data()});
  if (form != Form::kVector) plan.widths = Widths();

  // Constant sizes make the runtime check the shapes of x and y, which is all that stands between
  // a caller and a kernel without index checks.
  const Inspection& inspection = structure.inspected(plan.layout);
  const LaidOutMatrix laid_out = declare(inspection, task.job.matrix_type, rows(), columns());
  const Target& machine = *contents_->setting().target;
  const LoweredFunction function =
      matrix::define_product(laid_out, plan, task, machine).lower(machine, name);

  int position = 2;
  std::vector<runtime::Binding> constants{
      {position++, contents_->arranged(transposed_, inspection, task.job.matrix_type)}};
  for (const runtime::NDArray& array : inspection.structure)
    constants.push_back({position++, array});
  return build({function}, machine).bind(constants);
}

}  // namespace tulle::topi

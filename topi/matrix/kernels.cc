#include "matrix/kernels.h"

#include "ops/matrix_product.h"
#include "tulle/base/error.h"

namespace tulle::topi::matrix {
namespace {

std::string type_text(const Tensor& tensor) {
  std::string text = tensor.dtype().name();
  for (const Expr& length : tensor.shape()) text += concat("[", length, "]");
  return text;
}

TensorArgument with_any_strides(const Tensor& tensor) {
  TensorArgument argument(tensor);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    argument.strides.push_back(var(concat(tensor.name(), "_stride", axis)));
  }
  return argument;
}

/// As much of a plan and a task as their kernel depends on, so that others can share it.
struct ProductForm {
  LaidOutMatrix matrix;
  Choices choices;
  /// Absent for a vector.
  std::optional<Widths> widths;
  bool transposed;
  bool extended;
  bool calls_libraries;
  DataType dense_type;
  DataType result_type;
  Epilogue epilogue;
};

ProductForm form_of(const LaidOutMatrix& matrix, const Plan& plan, const Task& task,
                    const Target& target) {
  const Job& job = task.job;
  Choices choices = plan.choices;
  // The lines of a result that is also read are in the cache anyway.
  if (task.epilogue == Epilogue::kBlend) choices.erase("stream");
  return {matrix,
          choices,
          job.widths.is_vector() ? std::nullopt : std::optional(plan.widths),
          job.transposed,
          job.extended,
          !target_for(job, target).libs.empty(),
          job.dense_type,
          task.result_type,
          task.epilogue};
}

/// A placeholder's shape is part of it: a format may make a constant of a length.
std::string text_of(const LaidOutMatrix& matrix) {
  const auto& [layout, rows, columns, values, structure] = matrix;
  std::string text = concat(to_text(layout), "; ", rows, " by ", columns, "; ", type_text(values));
  for (const Tensor& array : structure) text += "; " + type_text(array);
  return text;
}

auto fields(const ProductForm& form) {
  const auto& [matrix, choices, widths, transposed, extended, calls_libraries, dense_type,
               result_type, epilogue] = form;
  const auto [least, most, step] = widths.value_or(Widths{1, 1});
  // Any range of widths gives the same variable.
  const auto width = std::tuple(widths.has_value(), least == most ? least : 0, step);
  return std::tuple(text_of(matrix), choices, width, transposed, extended, calls_libraries,
                    dense_type, result_type, epilogue);
}

Expr width_of(const ProductForm& form) {
  const auto [least, most, step] = form.widths.value_or(Widths{1, 1});
  return least == most ? Expr(least) : step == 1 ? var("n") : var("steps") * step;
}

/// Of the dense operand or of the result, with the `length` that the matrix gives it.
Shape operand_shape(const ProductForm& form, const Expr& width, const Expr& length) {
  if (!form.widths) return {length};
  return form.transposed ? Shape{width, length} : Shape{length, width};
}

Kernel define_form(const Target& given, const ProductForm& form) {
  Target target = given;
  if (!form.calls_libraries) target.libs.clear();
  const LaidOutMatrix& matrix = form.matrix;
  const Expr width = width_of(form);
  const Tensor dense =
      placeholder(operand_shape(form, width, matrix.columns), form.dense_type, "x");
  const DataType real = form.extended ? DataType::floating(64)
                                      : sum_type(matrix.values.dtype(), form.dense_type).part();
  const Expr alpha = var("alpha", real.is_float() ? real : DataType::index());
  const Expr beta = var("beta", alpha.type());
  const Tensor previous =
      placeholder(operand_shape(form, width, matrix.rows), form.result_type, "previous");
  Scaling scaling;
  if (form.epilogue != Epilogue::kNone) scaling.alpha = alpha;
  if (form.epilogue == Epilogue::kBlend) scaling = {alpha, beta, previous};
  const Tensor result = matrix_product({matrix, target, form.choices}, dense, form.transposed,
                                       scaling, form.result_type, form.extended);

  std::vector<Argument> arguments{dense, result, matrix.values};
  arguments.insert(arguments.end(), matrix.structure.begin(), matrix.structure.end());
  arguments.insert(arguments.end(), {matrix.rows, matrix.columns});
  if (form.epilogue != Epilogue::kNone) arguments.emplace_back(alpha);
  if (form.epilogue == Epilogue::kBlend) arguments.insert(arguments.end(), {beta, previous});
  return {"matmul", {result}, std::move(arguments)};
}

Kernel define_copy(const Target& /*target*/, int rank, DataType dtype) {
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(var(concat("length", axis)));
  const Tensor from = placeholder(shape, dtype, "source");
  const Tensor to = compute(shape, [&](const std::vector<Expr>& at) { return from(at); }, "copy");
  return {"copy", {to}, {with_any_strides(from), with_any_strides(to)}};
}

}  // namespace

Target target_for(const Job& job, Target target) {
  if (!job.is_usual()) target.libs.clear();
  return target;
}

Kernel define_product(const LaidOutMatrix& matrix, const Plan& plan, const Task& task,
                      const Target& target) {
  return define_form(target, form_of(matrix, plan, task, target));
}

LaidOutMatrix declare_any(const Inspection& inspection, DataType dtype) {
  return declare(inspection, dtype, var("rows"), var("columns"));
}

std::string recipe_of(const Inspection& inspection, const Plan& plan, const Task& task) {
  return concat(text_of(declare_any(inspection, task.job.matrix_type)), "; ", to_text(plan.choices),
                "; ", task.job.dense_type, " to ", task.result_type,
                task.job.extended ? "; extended" : "");
}

const runtime::Function& product_kernel(const Inspection& inspection, const Plan& plan,
                                        const Task& task, const Target& target) {
  const LaidOutMatrix matrix = declare_any(inspection, task.job.matrix_type);
  return compiled(target, define_form, form_of(matrix, plan, task, target));
}

const runtime::Function& copy_kernel(int rank, DataType dtype, const Target& target) {
  return compiled(target, define_copy, rank, dtype);
}

std::string to_text(const Choices& choices) {
  std::string text;
  for (const auto& [name, value] : choices)
    text += concat(text.empty() ? "" : ", ", name, "=", value);
  return text;
}

std::string to_text(const Layout& layout) {
  return layout.format + (layout.parameters.empty() ? "" : "(" + to_text(layout.parameters) + ")");
}

}  // namespace tulle::topi::matrix

#include "matrix/kernels.h"

#include "extended.h"
#include "matrix/memo.h"
#include "tulle/base/error.h"
#include "tulle/driver/cache.h"

namespace tulle::topi::matrix {
namespace {

Shape dense_shape(const LaidOutMatrix& matrix, const Job& job, const Widths& widths) {
  if (job.widths.is_vector()) return {matrix.columns};
  const Expr width = widths.least == widths.most ? Expr(widths.least)
                     : widths.step == 1          ? var("n")
                                                 : var("steps") * widths.step;
  return job.transposed ? Shape{width, matrix.columns} : Shape{matrix.columns, width};
}

std::string type_text(const Shape& shape, DataType dtype) {
  std::string text = dtype.name();
  for (const Expr& length : shape) text += concat("[", length, "]");
  return text;
}

TensorArgument with_any_strides(const Tensor& tensor) {
  TensorArgument argument(tensor);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    argument.strides.push_back(var(concat(tensor.name(), "_stride", axis)));
  }
  return argument;
}

}  // namespace

const runtime::Function& kernel_for(const std::string& recipe, const Target& target,
                                    const std::function<LoweredFunction()>& lower) {
  using Key = std::pair<const Target*, std::string>;
  return process_memo<Key, runtime::Function>().get(
      {&target, recipe}, [&] { return build_cached(recipe, target, lower).entry(); });
}

const Target& unchecked_target(const std::string& text) {
  return process_memo<std::string, Target>().get(text, [&] {
    Target target = make_target(text);
    if (std::exchange(target.checked, false)) target.text += " -unchecked";
    return target;
  });
}

LoweredFunction Definition::lower(const Target& target, const std::string& name) const {
  return tulle::lower(default_schedule({result}, target), arguments, target, name);
}

Target target_for(const Job& job, Target target) {
  if (!job.is_usual()) target.libs.clear();
  return target;
}

Definition define_product(const LaidOutMatrix& matrix, const Plan& plan, const Task& task,
                          const Target& target) {
  const Tensor dense =
      placeholder(dense_shape(matrix, task.job, plan.widths), task.job.dense_type, "x");
  const Tensor sums =
      product(matrix, dense, task.job.transposed, target_for(task.job, target), plan.choices);
  const DataType real = task.job.extended ? DataType::floating(64) : sums.dtype();
  const Expr alpha = var("alpha", real.is_float() ? real : DataType::index());
  const Expr beta = var("beta", alpha.type());
  const Tensor previous = placeholder(sums.shape(), task.result_type, "previous");
  Scaling scaling;
  if (task.epilogue != Epilogue::kNone) scaling.alpha = alpha;
  if (task.epilogue == Epilogue::kBlend) scaling = {alpha, beta, previous};
  const Tensor result = task.job.extended ? extended_sums(sums, scaling, task.result_type, {})
                                          : scaled_sums(sums, scaling, task.result_type);

  std::vector<Argument> arguments{dense, result, matrix.values};
  arguments.insert(arguments.end(), matrix.structure.begin(), matrix.structure.end());
  arguments.insert(arguments.end(), {matrix.rows, matrix.columns});
  if (task.epilogue != Epilogue::kNone) arguments.emplace_back(alpha);
  if (task.epilogue == Epilogue::kBlend) arguments.insert(arguments.end(), {beta, previous});
  return {result, std::move(arguments)};
}

LaidOutMatrix declare_any(const Inspection& inspection, DataType dtype) {
  return declare(inspection, dtype, var("rows"), var("columns"));
}

std::string recipe_of(const Inspection& inspection, const Plan& plan, const Task& task) {
  const LaidOutMatrix matrix = declare_any(inspection, task.job.matrix_type);
  // A placeholder's shape is part of it: a format may make a constant of a length.
  std::string text = concat("matmul; ", to_text(matrix.layout), "; ", to_text(plan.choices), "; ",
                            type_text(matrix.values.shape(), matrix.values.dtype()));
  for (const Tensor& array : matrix.structure)
    text += concat("; ", type_text(array.shape(), array.dtype()));
  return concat(text, "; ", task.job.dense_type, " to ", task.result_type,
                task.job.extended ? "; extended" : "");
}

const runtime::Function& product_kernel(const Inspection& inspection, const Plan& plan,
                                        const Task& task, const Target& target) {
  const LaidOutMatrix matrix = declare_any(inspection, task.job.matrix_type);
  const std::string recipe =
      concat(recipe_of(inspection, plan, task), "; x ",
             type_text(dense_shape(matrix, task.job, plan.widths), task.job.dense_type),
             "; transposed ", task.job.transposed, "; epilogue ", static_cast<int>(task.epilogue));
  return kernel_for(recipe, target,
                    [=] { return define_product(matrix, plan, task, target).lower(target); });
}

const runtime::Function& copy_kernel(int rank, DataType dtype, const Target& target) {
  return kernel_for(concat("copy; ", dtype, "; rank ", rank), target, [=] {
    Shape shape;
    for (int axis = 0; axis < rank; ++axis) shape.push_back(var(concat("length", axis)));
    const Tensor from = placeholder(shape, dtype, "source");
    const Tensor to = compute(shape, [&](const std::vector<Expr>& at) { return from(at); }, "copy");
    return Definition{to, {with_any_strides(from), with_any_strides(to)}}.lower(target, "copy");
  });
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

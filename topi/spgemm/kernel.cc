#include "spgemm/kernel.h"

#include "matrix/kernels.h"
#include "tulle/base/error.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi::spgemm {
namespace {

/// A call without its arguments.
struct Outline {
  using Vectors = std::vector<std::pair<const char*, DataType>>;

  Vectors inputs;
  Vectors outputs;
  std::vector<const char*> sizes;

  LoweredFunction lower(const std::string& name, const Target& target, Kernel::Body body) const {
    Parameters parameters;
    const auto declare = [&](const Vectors& vectors) {
      std::vector<Tensor> tensors;
      for (const auto& [label, dtype] : vectors) {
        tensors.push_back(placeholder({var(concat(label, "_length"))}, dtype, label));
        parameters.tensors[label] = tensors.back();
      }
      return tensors;
    };
    const std::vector<Tensor> read = declare(inputs);
    const std::vector<Tensor> written = declare(outputs);
    for (const char* label : sizes) parameters.sizes[label] = var(label);
    StmtBuilder builder;
    body(builder, parameters);
    const std::vector<Tensor> results = extern_op(read, written, builder.finish(), {name, name});
    std::vector<Argument> arguments(read.begin(), read.end());
    arguments.insert(arguments.end(), results.begin(), results.end());
    for (const char* label : sizes) arguments.emplace_back(parameters.size(label));
    return tulle::lower(default_schedule(results, target), arguments, target, name);
  }
};

}  // namespace

Kernel& Kernel::read(const char* name, const runtime::NDArray& array) {
  inputs_.emplace_back(name, array);
  return *this;
}

Kernel& Kernel::write(const char* name, const runtime::NDArray& array) {
  outputs_.emplace_back(name, array);
  return *this;
}

Kernel& Kernel::size(const char* name, int64_t value) {
  sizes_.emplace_back(name, value);
  return *this;
}

void Kernel::run(const std::string& name, const Target& target, Body body) const {
  Outline outline;
  std::string recipe = name;
  std::vector<runtime::Value> values;
  const auto add = [&](const auto& arrays, Outline::Vectors& vectors, const char* role) {
    for (const auto& [label, array] : arrays) {
      vectors.emplace_back(label, array.dtype());
      recipe.append(role).append(label).append(" ").append(array.dtype().name());
      values.emplace_back(array);
    }
  };
  add(inputs_, outline.inputs, "; in ");
  add(outputs_, outline.outputs, "; out ");
  for (const auto& [label, value] : sizes_) {
    outline.sizes.push_back(label);
    recipe.append("; ").append(label);
    values.emplace_back(value);
  }
  matrix::kernel_for(recipe, target, [=] {
    return outline.lower(name, target, body);
  }).call(values.data(), static_cast<int>(values.size()));
}

}  // namespace tulle::topi::spgemm

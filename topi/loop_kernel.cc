#include "loop_kernel.h"

#include "matrix/kernels.h"
#include "tulle/base/error.h"
#include "tulle/topi/schedules.h"

namespace tulle::topi {
namespace {

/// A call without its arguments.
struct Outline {
  struct Array {
    std::string label;
    DataType dtype;
    int rank;
  };
  using Arrays = std::vector<Array>;

  Arrays inputs;
  Arrays outputs;
  std::vector<std::string> sizes;

  LoweredFunction lower(const std::string& name, const Target& target,
                        const LoopKernel::Body& body) const {
    Parameters parameters;
    const auto declare = [&](const Arrays& declared) {
      std::vector<Tensor> tensors;
      for (const auto& [label, dtype, rank] : declared) {
        Shape shape;
        for (int axis = 0; axis < rank; ++axis)
          shape.push_back(var(concat(label, "_length", axis)));
        tensors.push_back(placeholder(shape, dtype, label));
        parameters.tensors[label] = tensors.back();
      }
      return tensors;
    };
    const std::vector<Tensor> read = declare(inputs);
    const std::vector<Tensor> written = declare(outputs);
    for (const std::string& label : sizes) parameters.sizes[label] = var(label);
    StmtBuilder builder;
    body(builder, parameters);
    const std::vector<Tensor> results = extern_op(read, written, builder.finish(), {name, name});
    std::vector<Argument> arguments(read.begin(), read.end());
    arguments.insert(arguments.end(), results.begin(), results.end());
    for (const std::string& label : sizes) arguments.emplace_back(parameters.size(label));
    return tulle::lower(default_schedule(results, target), arguments, target, name);
  }
};

}  // namespace

LoopKernel& LoopKernel::read(std::string name, const runtime::NDArray& array) {
  inputs_.emplace_back(std::move(name), array);
  return *this;
}

LoopKernel& LoopKernel::write(std::string name, const runtime::NDArray& array) {
  outputs_.emplace_back(std::move(name), array);
  return *this;
}

LoopKernel& LoopKernel::size(std::string name, int64_t value) {
  sizes_.emplace_back(std::move(name), value);
  return *this;
}

void LoopKernel::run(const std::string& name, const Target& target, const Body& body,
                     const std::string& variant) const {
  Outline outline;
  std::string recipe = name + "; " + variant;
  std::vector<runtime::Value> values;
  const auto add = [&](const auto& arrays, Outline::Arrays& declared, const char* role) {
    for (const auto& [label, array] : arrays) {
      declared.push_back({label, array.dtype(), array.rank()});
      recipe.append(role).append(label).append(" ").append(array.dtype().name());
      recipe.append("/").append(std::to_string(array.rank()));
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

}  // namespace tulle::topi

// Trains the entries of a sparse layer by gradient descent, and exports the trained layer.
//
//     train_and_export layer.so
#include <tulle/driver/export.h>
#include <tulle/topi/graph/gradient.h>
#include <tulle/topi/graph/ops.h>
#include <tulle/topi/graph/run.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>

namespace {

namespace graph = tulle::topi::graph;
using tulle::runtime::NDArray;
using tulle::topi::SparseMatrix;

constexpr int64_t kFeatures = 48;
constexpr int64_t kOutputs = 16;
constexpr tulle::DataType kFloat = tulle::DataType::floating(32);

/// Random numbers, of which the share `density` is not zero.
NDArray random_array(const tulle::runtime::Shape& shape, std::mt19937& random, double density = 1) {
  NDArray array = NDArray::empty(shape, kFloat);
  std::generate_n(array.data<float>(), array.size(), [&] {
    const float value = std::uniform_real_distribution<float>(-0.5, 0.5)(random);
    return std::bernoulli_distribution(density)(random) ? value : 0;
  });
  return array;
}

graph::Value layer(const graph::Value& x, const graph::Value& weight) {
  return tanh(matmul(x, transpose(weight)));
}

/// Moves `student` one step towards `teacher`, and gives its loss before that. The graph is
/// recorded anew at each step, and compiled only at the first.
float train(SparseMatrix& student, const SparseMatrix& teacher, const NDArray& batch) {
  graph::Builder builder;
  const graph::Value x = builder.input(batch);
  const graph::Value weight = builder.input(student);
  const graph::Value loss = mean(power(layer(x, weight) - layer(x, builder.input(teacher)), 2));
  const graph::Value gradient = gradients(loss, {weight})[0];
  const std::vector<graph::Result> results =
      graph::run({with_values(weight, values(weight) - 20 * gradient), loss});
  student = std::get<SparseMatrix>(results[0]);
  return *std::get<NDArray>(results[1]).data<float>();
}

/// The module has the weight inside, and takes any number of rows.
void export_layer(const SparseMatrix& weight, const NDArray& example, const std::string& path) {
  graph::Builder builder;
  const graph::Value x = builder.input(example);
  const graph::ModuleOptions options{"layer", "llvm", {{x, 0}}};
  tulle::export_library(compile({x}, {layer(x, builder.input(weight))}, options), path);
}

/// The largest difference of the module from a plain loop over the dense weight.
float error_of(const tulle::runtime::Module& module, const NDArray& weight, const NDArray& x) {
  const NDArray y = NDArray::empty({x.shape()[0], kOutputs}, kFloat);
  module(x, y);
  float largest = 0;
  for (int64_t i = 0; i < y.size(); ++i) {
    float sum = 0;
    for (int64_t k = 0; k < kFeatures; ++k)
      sum += x.data<float>()[i / kOutputs * kFeatures + k] *
             weight.data<float>()[i % kOutputs * kFeatures + k];
    largest = std::max(largest, std::abs(y.data<float>()[i] - std::tanh(sum)));
  }
  return largest;
}

}  // namespace

int main(int count, char** arguments) try {
  const std::string path = count > 1 ? arguments[1] : "layer.so";
  std::mt19937 random(0);
  const NDArray dense = random_array({kOutputs, kFeatures}, random, 0.2);
  const SparseMatrix teacher = SparseMatrix::from_dense(dense);
  SparseMatrix student = teacher.with_values(random_array({teacher.entries()}, random));
  for (int step = 0; step < 200; ++step) {
    const float loss = train(student, teacher, random_array({64, kFeatures}, random));
    if (step % 40 == 0) std::cout << "step " << step << ": loss " << loss << '\n';
  }
  export_layer(student, random_array({64, kFeatures}, random), path);
  const float error =
      error_of(tulle::runtime::Module::load(path), dense, random_array({5, kFeatures}, random));
  std::cout << path << " differs from the teacher by " << error << '\n';
  return error < 1e-4 ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}

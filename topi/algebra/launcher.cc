#include "algebra/launcher.h"

#include <algorithm>
#include <limits>

#include "flat.h"
#include "loop_kernel.h"
#include "matrix/kernels.h"
#include "prefix.h"
#include "tulle/base/error.h"
#include "tulle/topi/schedules.h"
#include "tulle/topi/sparse.h"

namespace tulle::topi::algebra {
namespace {

using runtime::NDArray;

/// In order, under the names `role`0, `role`1 and so on.
template <typename Value>
std::vector<Value> numbered(const std::map<std::string, Value>& named, const std::string& role) {
  std::vector<Value> values;
  while (true) {
    const auto found = named.find(role + std::to_string(values.size()));
    if (found == named.end()) return values;
    values.push_back(found->second);
  }
}

}  // namespace

void Frame::for_each(const Expr& count, const std::function<void(const Expr&)>& body) const {
  builder.loop("at", 0, count, LoopKind::kParallel, body);
}

void Frame::for_each_element(const Tensor& tensor,
                             const std::function<void(const std::vector<Expr>&)>& body) const {
  const Shape& shape = tensor.shape();
  if (target.is_cuda()) return topi::for_each_element(builder, shape, body);
  topi::for_each_element(builder, {shape.begin(), shape.end() - 1}, [&](std::vector<Expr> at) {
    builder.loop("last", 0, shape.back(), LoopKind::kVectorized, [&](const Expr& last) {
      at.push_back(last);
      body(at);
    });
  });
}

void Frame::for_each_entry(const Tensor& indptr, const Expr& entries,
                           const std::function<void(const Expr&, const Expr&)>& body) const {
  const Expr rows = indptr.shape()[0] - 1;
  if (!target.is_cuda()) {
    return for_each(rows, [&](const Expr& row) {
      builder.loop("position", to_index(indptr(row)), to_index(indptr(row + 1)), LoopKind::kSerial,
                   [&](const Expr& position) { body(row, position); });
    });
  }
  // Adjacent threads take adjacent entries, however long the rows are.
  const Expr steps = builder.let("steps", digit_count(rows, 1));
  for_each(entries, [&](const Expr& position) {
    const auto reached = [&](const Expr& row) { return position < to_index(indptr(row + 1)); };
    body(first_reached(builder, rows, steps, reached), position);
  });
}

void Frame::count_into(const Tensor& offsets, const std::function<Expr(const Expr&)>& count) const {
  const Expr& length = offsets.shape()[0];
  for_each(length, [&](const Expr& at) {
    builder.store(offsets, {at}, 0);
    builder.when(at < length - 1, [&] { builder.store(offsets, {at}, count(at)); });
  });
  exclusive_sum(builder, offsets, target.kind);
}

Launcher::Launcher(const std::string& target, runtime::Device device)
    : target_(matrix::unchecked_target(target)), device_(device) {}

void Launcher::run(const std::string& name, const Arrays& inputs,
                   const std::vector<int64_t>& numbers, const Arrays& outputs,
                   const std::function<void(const Frame&)>& write) const {
  if (std::all_of(outputs.begin(), outputs.end(), [](const NDArray& x) { return x.size() == 0; }))
    return;
  LoopKernel kernel;
  for (size_t i = 0; i < inputs.size(); ++i) kernel.read("input" + std::to_string(i), inputs[i]);
  for (size_t i = 0; i < numbers.size(); ++i) kernel.size("number" + std::to_string(i), numbers[i]);
  for (size_t i = 0; i < outputs.size(); ++i)
    kernel.write("output" + std::to_string(i), outputs[i]);
  const auto body = [write, &target = target_](StmtBuilder& builder, const Parameters& given) {
    write({builder, target, numbered(given.tensors, "input"), numbered(given.sizes, "number"),
           numbered(given.tensors, "output")});
  };
  kernel.run("algebra", target_, body, name);
}

CompressedArrays Launcher::transpose(const CompressedArrays& rows, int64_t columns) const {
  const DataType dtype = rows.data.dtype();
  const DataType index = rows.indices.dtype();
  const auto define = [dtype, index, &target = target_] {
    const Expr entries = var("entries");
    const Expr width = var("columns");
    const std::vector<Tensor> inputs{placeholder({entries}, dtype, "data"),
                                     placeholder({entries}, index, "indices"),
                                     placeholder({var("offsets")}, index, "indptr")};
    const std::vector<Tensor> outputs =
        sparse_transpose({inputs[0], inputs[1], inputs[2]}, width, target);
    return lower(default_schedule(outputs, target),
                 {inputs[0], inputs[1], inputs[2], width, outputs[0], outputs[1], outputs[2]},
                 target, "algebra");
  };
  CompressedArrays result{empty(rows.data.shape(), dtype), empty(rows.data.shape(), index),
                          empty({columns + 1}, index)};
  matrix::kernel_for(concat("algebra; transpose; ", dtype, " ", index), target_, define)(
      rows.data, rows.indices, rows.indptr, columns, result.data, result.indices, result.indptr);
  return result;
}

int64_t total_of(const NDArray& offsets) {
  return *offsets.view({1}, {1}, offsets.size() - 1).copy(runtime::Device::cpu()).data<int64_t>();
}

DataType common_type(DataType a, DataType b) {
  return (placeholder({1}, a)(0) + placeholder({1}, b)(0)).type();
}

DataType index_type_holding(const std::vector<int64_t>& sizes) {
  const int64_t largest = *std::max_element(sizes.begin(), sizes.end());
  return DataType::signed_int(largest <= std::numeric_limits<int32_t>::max() ? 32 : 64);
}

}  // namespace tulle::topi::algebra

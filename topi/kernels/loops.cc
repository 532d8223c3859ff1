#include "loops.h"

#include <algorithm>

#include "flat.h"
#include "tulle/base/error.h"

namespace tulle::topi {

using runtime::NDArray;

void Frame::serial(const Expr& begin, const Expr& end,
                   const std::function<void(const Expr&)>& body) const {
  builder.loop("i", begin, end, LoopKind::kSerial, body);
}

void Frame::for_each(const Expr& count, const std::function<void(const Expr&)>& body) const {
  builder.loop("at", 0, count, LoopKind::kParallel, body);
}

void Frame::for_each_in_tasks(const Expr& count, const Expr& tasks,
                              const std::function<void()>& prepare,
                              const std::function<void(const Expr&)>& body) const {
  if (target.is_cuda()) return for_each(count, body);
  // Tasks take turns at short runs, since long rows often lie together.
  constexpr int kRunsPerTask = 256;
  for_each(tasks, [&](const Expr& task) {
    prepare();
    const Expr run = builder.let("run", count / (tasks * kRunsPerTask) + 4);
    serial(0, ceil_div(count - task * run, tasks * run), [&](const Expr& turn) {
      const Expr first = builder.let("first", (turn * tasks + task) * run);
      serial(first, min(first + run, count), body);
    });
  });
}

void Frame::prefetch_rows(const Tensor& names, const Expr& at, const Tensor& indptr,
                          const std::vector<Tensor>& arrays) const {
  constexpr int kAhead = 8;
  if (target.is_cuda()) return;
  const auto row = [&](int ahead) {
    return to_index(names(min(at + ahead, names.shape()[0] - 1)));
  };
  builder.prefetch(indptr, {row(2 * kAhead)});
  const Expr start = builder.let("start", to_index(indptr(row(kAhead))));
  for (const Tensor& array : arrays) builder.prefetch(array, {start});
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
      serial(indptr(row), indptr(row + 1), [&](const Expr& position) { body(row, position); });
    });
  }
  // Adjacent threads take adjacent entries, however long the rows are.
  const Expr steps = builder.let("steps", digit_count(rows, 1));
  for_each(entries, [&](const Expr& position) {
    const auto reached = [&](const Expr& row) { return position < to_index(indptr(row + 1)); };
    body(first_reached(builder, rows, steps, reached), position);
  });
}

Loops& Loops::read(std::string name, const NDArray& array) {
  std::get<0>(outline_).emplace_back(std::move(name), array.dtype(), array.rank());
  inputs_.push_back(array);
  return *this;
}

Loops& Loops::write(std::string name, const NDArray& array) {
  std::get<1>(outline_).emplace_back(std::move(name), array.dtype(), array.rank());
  outputs_.push_back(array);
  return *this;
}

Loops& Loops::size(std::string name, int64_t value) {
  std::get<2>(outline_).push_back(std::move(name));
  sizes_.push_back(value);
  return *this;
}

Kernel Loops::written(const Target& target, const Outline& outline, const std::string& name,
                      const std::function<void(const Frame&)>& body) {
  const auto& [inputs, outputs, sizes] = outline;
  StmtBuilder builder;
  Frame frame{builder, target};
  const auto declare = [&](const Declared& arrays) {
    std::vector<Tensor> tensors;
    for (const auto& [label, dtype, rank] : arrays) {
      Shape shape;
      for (int axis = 0; axis < rank; ++axis) shape.push_back(var(concat(label, "_length", axis)));
      frame.tensors[label] = tensors.emplace_back(placeholder(shape, dtype, label));
    }
    return tensors;
  };
  const std::vector<Tensor> read = declare(inputs);
  const std::vector<Tensor> results = declare(outputs);
  for (const std::string& label : sizes) frame.sizes[label] = var(label);
  body(frame);

  Kernel kernel{
      name, extern_op(read, results, builder.finish(), {name, name}), {read.begin(), read.end()}};
  kernel.arguments.insert(kernel.arguments.end(), kernel.outputs.begin(), kernel.outputs.end());
  for (const std::string& label : sizes) kernel.arguments.emplace_back(frame.size(label));
  return kernel;
}

bool Loops::writes_nothing() const {
  return std::all_of(outputs_.begin(), outputs_.end(),
                     [](const NDArray& x) { return x.size() == 0; });
}

std::vector<runtime::Value> Loops::arrays() const {
  std::vector<runtime::Value> values(inputs_.begin(), inputs_.end());
  values.insert(values.end(), outputs_.begin(), outputs_.end());
  return values;
}

void Loops::call(const runtime::Function& function) const {
  std::vector<runtime::Value> values = arrays();
  values.insert(values.end(), sizes_.begin(), sizes_.end());
  function.call(values.data(), static_cast<int>(values.size()));
}

}  // namespace tulle::topi

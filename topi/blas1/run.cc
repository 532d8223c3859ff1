// From a user's arrays to a call of a level 1 routine's kernel.
#include "blas1/routines.h"
#include "kernels/launcher.h"
#include "matrix/operands.h"
#include "shapes.h"
#include "tulle/base/error.h"
#include "tulle/runtime/operands.h"
#include "tulle/topi/blas1.h"

namespace tulle::topi::blas1 {
namespace {

using runtime::NDArray;

// The schedule for long vectors costs a short one little: it then has a single task.
constexpr int64_t kTypicalLength = int64_t{1} << 20;

/// Of each operand; absent for a number.
using Types = std::vector<std::optional<DataType>>;

Kernel define_routine(const Target& /*target*/, const std::string& name, const Types& types) {
  const Routine& routine = find_routine(name, types.size());
  const Shape vector{size_var("n", kTypicalLength)};
  std::vector<Operand> operands;
  std::vector<Argument> arguments;
  for (size_t i = 0; i < types.size(); ++i) {
    const char* role = routine.parameters[i];
    if (const std::optional<DataType>& type = types[i]) {
      const Tensor array = placeholder(is_vector(role) ? vector : Shape(), *type, role);
      operands.emplace_back(array);
      arguments.emplace_back(array);
    } else {
      const DataType vectors = types.back().value_or(DataType());
      const Expr number = var(role, working_type(vectors));
      operands.emplace_back(number);
      arguments.emplace_back(number);
    }
  }
  const Tensor result = define(name, operands);
  arguments.emplace_back(result);
  return {name, {result}, arguments};
}

DataType dtype_of(const DLTensor& tensor) {
  return runtime::from_dl_type(tensor.dtype).value_or(DataType());
}

bool same_elements(const DLTensor& a, const DLTensor& b) {
  const auto stride = [](const DLTensor& vector) {
    return vector.strides == nullptr || vector.shape[0] == 1 ? 1 : vector.strides[0];
  };
  return a.ndim == 1 && b.ndim == 1 && runtime::address_of(a) == runtime::address_of(b) &&
         dtype_of(a) == dtype_of(b) && stride(a) == stride(b);
}

/// The arrays of one call, each checked against its first vector.
class Arrays {
 public:
  Arrays(const std::string& name, const Value& x)
      : name_(name), x_(runtime::checked_array(x, label("x").c_str())) {
    checked(x, "x", 1);
  }

  const DLTensor& x() const { return x_; }
  std::string label(const char* role) const { return name_ + ": " + role; }

  const DLTensor& checked(const Value& value, const char* role, int rank) const {
    const DLTensor& array = runtime::checked_array(value, label(role).c_str());
    if (array.ndim != rank)
      throw ValueError(label(role), " must have rank ", rank, ", but has rank ", array.ndim);
    if (rank == 1 && array.shape[0] != x_.shape[0]) {
      throw ValueError(name_, ": the length of x is ", x_.shape[0], ", but that of ", role, " is ",
                       array.shape[0]);
    }
    if (runtime::device_of(array) != runtime::device_of(x_)) {
      throw ValueError(name_, ": x is on ", runtime::device_of(x_).name(), ", but ", role,
                       " is on ", runtime::device_of(array).name());
    }
    return array;
  }

  /// `out` may be `input` itself, since each element is read before it is written.
  void check_overlap(const Value& out, const DLTensor& input, const char* role) const {
    DLTensor other = input;
    int64_t nothing = 0;
    if (same_elements(out.as_tensor(), input)) other.shape = &nothing;
    runtime::check_output(out, label("out").c_str(), other, role);
  }

 private:
  const std::string& name_;
  const DLTensor& x_;
};

/// Calls the kernel on plain copies of the arrays that are not plain. The last argument is `out`.
void launch(const runtime::Function& function, const Target& target, std::vector<Value> arguments) {
  const auto copy = [&](const NDArray& from, const NDArray& to) {
    from.rank() == 0 ? to.copy_from(from) : matrix::copy_elements(from, to, target);
  };
  const DLTensor& out = arguments.back().as_tensor();
  std::vector<NDArray> copies;
  for (Value& value : arguments) {
    if (value.kind() != Value::Kind::kArray || runtime::is_plain(value.as_tensor())) continue;
    const NDArray array = NDArray::borrow(value.as_tensor(), nullptr, value.access());
    value = copies.emplace_back(NDArray::empty(array.shape(), array.dtype(), array.device()));
    if (&value != &arguments.back()) copy(array, copies.back());
  }
  function.call(arguments.data(), static_cast<int>(arguments.size()));
  if (!runtime::is_plain(out)) copy(copies.back(), NDArray::borrow(out, nullptr));
}

}  // namespace

void run(const std::string& name, const std::vector<Value>& operands, const Value& out) {
  const Routine& routine = find_routine(name, operands.size());
  const Arrays arrays(name, operands[is_vector(routine.parameters[0]) ? 0 : 1]);
  const DataType type = dtype_of(arrays.x());
  const DataType out_type = dtype_of(arrays.checked(out, "out", routine.reduces ? 0 : 1));
  if (out_type != type) throw TypeError(name, ": x has dtype ", type, ", but out has ", out_type);

  const bool on_host = runtime::device_of(arrays.x()).is_cpu();
  const Target& target = unchecked_target(on_host ? "llvm" : "cuda");
  Types types;
  for (size_t i = 0; i < operands.size(); ++i) {
    const char* role = routine.parameters[i];
    std::optional<DataType>& operand_type = types.emplace_back();
    if (!is_vector(role) && operands[i].kind() != Value::Kind::kArray) continue;
    const DLTensor& array = arrays.checked(operands[i], role, is_vector(role) ? 1 : 0);
    arrays.check_overlap(out, array, role);
    operand_type = dtype_of(array);
  }
  std::vector<Value> arguments = operands;
  arguments.push_back(out);
  launch(compiled(target, define_routine, name, types), target, std::move(arguments));
}

}  // namespace tulle::topi::blas1

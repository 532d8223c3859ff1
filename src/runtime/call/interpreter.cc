#include "runtime/call/interpreter.h"

#include <cstring>

#include "runtime/arrays/layout.h"
#include "tulle/base/error.h"
#include "tulle/runtime/registry.h"
#include "tulle/runtime/stats.h"

namespace tulle::runtime {
namespace {

/// Releases the executor's newest temporary when it ends.
struct TemporaryScope {
  Executor& executor;
  ~TemporaryScope() { executor.pop_temporary(); }
};

class Interpreter {
 public:
  Interpreter(const Call& call, Executor& executor)
      : call_(call), executor_(executor), frame_(call.frame), arena_(call.arena) {}

  void run(const plan::Steps& steps) {
    for (const plan::Step& step : steps) {
      std::visit([this](const auto& action) { run(action); }, step.action);
    }
  }

 private:
  void run(const plan::Assign& assign) { frame_[assign.slot] = value_of(assign.value); }

  void run(const plan::Require& require) {
    if (value_of(require.condition) != 0) return;
    fail_check(call_.function, require.message, values_of(require.values), require.values.size());
  }

  void run(const plan::Allocate& allocate) {
    const std::optional<int64_t> bytes = bytes_of(allocate);
    void* memory = bytes ? executor_.push_temporary(*bytes) : nullptr;
    if (memory == nullptr) call_.fail_to_allocate(bytes, "the temporary " + allocate.name);
    const TemporaryScope temporary{executor_};
    const Arena::Scope scope(arena_);
    frame_[allocate.slot] = reinterpret_cast<intptr_t>(memory);
    run(allocate.body);
  }

  void run(const plan::Loop& loop) {
    const int64_t end = value_of(loop.end);
    for (int64_t i = value_of(loop.begin); i < end; ++i) {
      frame_[loop.slot] = i;
      run(loop.body);
    }
  }

  void run(const plan::Branch& branch) {
    run(value_of(branch.condition) != 0 ? branch.then_steps : branch.else_steps);
  }

  void run(const plan::ReadBack& read) {
    frame_[read.slot] = executor_.read_back(address_in(read.array));
  }

  void run(const plan::Launch& launch) { executor_.launch(launch); }
  void run(const plan::LaunchGrid& launch) { executor_.launch(launch); }

  void run(const plan::CallExtern& call) {
    const std::shared_ptr<const ExternFunction> callee = find_extern(call.name);
    if (callee == nullptr) {
      throw ValueError(call_.function.name, ": calls the extern function '", call.name,
                       "', which is not registered. Add it with register_func.");
    }
    const Arena::Scope scope(arena_);
    const size_t size = call.arguments.size();
    Value* arguments = arena_.push_array<Value>(size);
    for (size_t i = 0; i < size; ++i) {
      new (arguments + i) Value(
          std::visit([this](const auto& argument) { return pass(argument); }, call.arguments[i]));
    }
    executor_.settle_checks();  // Unlike a kernel, the callee cannot tell that one has failed.
    count(Counter::kExternCalls);
    (*callee)(arguments, static_cast<int>(size));
  }

  Value pass(const plan::ArrayArgument& array) {
    DLTensor& tensor = *new (arena_.push_array<DLTensor>(1)) DLTensor{};
    tensor.data = address_in(array.data);
    tensor.device = to_dl_device(call_.device);
    tensor.ndim = static_cast<int>(array.shape.size());
    tensor.dtype = to_dl_type(array.dtype);
    tensor.shape = values_of(array.shape);
    tensor.strides = array.strides.empty() ? nullptr : values_of(array.strides);
    return {tensor, array.writable ? Access::kReadWrite : Access::kReadOnly};
  }

  Value pass(const plan::ScalarArgument& scalar) const {
    const int64_t bits = frame_[scalar.slot];
    if (scalar.dtype.is_signed()) return bits;
    if (!scalar.dtype.is_float()) return static_cast<uint64_t>(bits);
    double number = 0;
    std::memcpy(&number, &bits, sizeof number);
    return number;
  }

  Value pass(const std::string& text) const { return text.c_str(); }

  int64_t value_of(const plan::Expr& expr) const { return call_.value_of(expr); }
  void* address_in(plan::Slot slot) const { return reinterpret_cast<void*>(frame_[slot]); }

  /// Lives as long as the enclosing arena scope.
  int64_t* values_of(const std::vector<plan::Expr>& exprs) {
    int64_t* values = arena_.push_array<int64_t>(exprs.size());
    for (size_t i = 0; i < exprs.size(); ++i) values[i] = value_of(exprs[i]);
    return values;
  }

  std::optional<int64_t> bytes_of(const plan::Allocate& allocate) {
    const Arena::Scope scope(arena_);
    const int rank = static_cast<int>(allocate.shape.size());
    int64_t* shape = arena_.push_array<int64_t>(rank);
    for (int axis = 0; axis < rank; ++axis) {
      shape[axis] = try_evaluate(allocate.shape[axis], frame_).value_or(-1);
    }
    return checked_size(shape, rank, allocate.dtype.bytes() * allocate.dtype.lanes);
  }

  const Call& call_;
  Executor& executor_;
  int64_t* const frame_;
  Arena& arena_;
};

}  // namespace

void interpret(const Call& call, Executor& executor) {
  Interpreter(call, executor).run(call.function.steps);
}

}  // namespace tulle::runtime

// Compiled functions, ready to call.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tulle/runtime/value.h"

namespace tulle::runtime {

struct Program;
namespace plan {
struct Function;
}

/// One parameter of a compiled function.
struct Parameter {
  enum class Kind : uint8_t { kScalar, kInput, kOutput };

  std::string name;
  Kind kind = Kind::kInput;
  DataType dtype;
  /// One length for each axis, as the definition spells it: "128" or "n + 1".
  std::vector<std::string> shape;
};

/// An array to bind to an input.
struct Binding {
  /// The parameter's name, or its position counted from 0.
  std::variant<int, std::string> parameter;
  NDArray array;
};

/// A cheap shared handle to one compiled function. It keeps its module's code alive.
class Function {
 public:
  const std::string& name() const;
  int parameter_count() const;
  /// The parameters in the order of a call.
  std::vector<Parameter> signature() const;

  /// The shape of each output, in order. `inputs` are a call's arguments less its outputs; no
  /// element is read. Throws TypeError or ValueError if they do not fit, or leave a length open.
  std::vector<Shape> output_shapes(const Value* inputs, int count) const;

  /// How messages refer to the argument at `position`: "spmm: argument 1 (data)" for 0.
  std::string argument_label(int position) const;

  /// Checks the arguments and runs the function. Any number of threads may call at once, and a
  /// thread allocates nothing once it has made a call of the same sizes.
  ///
  /// Throws TypeError or ValueError for an argument that does not fit its parameter, ValueError
  /// for malformed contents, and MemoryError for temporaries that cannot be had.
  ///
  /// On a GPU it queues its work on the current stream (see stream.h), and waits only for the
  /// kernels that check contents.
  void call(const Value* arguments, int count) const;

  /// Takes NDArrays, DLTensors, integers and floating-point numbers.
  template <typename... Arguments>
  void operator()(const Arguments&... arguments) const {
    const std::array<Value, sizeof...(Arguments)> values{Value(arguments)...};
    call(values.data(), static_cast<int>(values.size()));
  }

 private:
  friend class Module;
  Function(std::shared_ptr<const Program> program, const plan::Function& plan)
      : program_(std::move(program)), plan_(&plan) {}

  std::shared_ptr<const Program> program_;
  const plan::Function* plan_;
};

/// A cheap shared handle to one or more compiled functions. Calling it calls the first.
class Module {
 public:
  /// Loads a file that export_library wrote. A module is native code: load only files you trust.
  ///
  /// Throws OSError for a file that cannot be read, and ValueError for one that is foreign, damaged
  /// or too new, or that needs a CPU or GPU that this machine lacks.
  static Module load(const std::string& path);

  /// A module in which copies of the arrays are constants of `function` ("" for the entry). Their
  /// parameters leave its signature, and export_library stores them. This module is not changed.
  Module bind(const std::vector<Binding>& constants, const std::string& function = "") const;

  const Function& entry() const { return entry_; }
  const std::string& entry_name() const { return entry_.name(); }
  std::vector<std::string> function_names() const;

  /// Throws ValueError, with the names on offer, if there is no such function.
  Function get_function(const std::string& name) const;

  /// The target string that the module was built for.
  const std::string& target() const;

  /// The text of the code: "ll" or "asm" for llvm, "cu" or "ptx" for cuda; "" gives the target's
  /// default.
  std::string get_source(const std::string& format = "") const;

  void call(const Value* arguments, int count) const { entry_.call(arguments, count); }

  template <typename... Arguments>
  void operator()(const Arguments&... arguments) const {
    entry_(arguments...);
  }

 private:
  friend Module make_module(Program program);
  friend const Program& program_of(const Module& module);
  explicit Module(const std::shared_ptr<const Program>& program);
  const Program& program() const { return *entry_.program_; }

  Function entry_;
};

}  // namespace tulle::runtime

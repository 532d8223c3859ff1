#include "tulle/c_api.h"

#include <algorithm>
#include <charconv>
#include <new>
#include <optional>

#include "runtime/c_api/module.h"
#include "runtime/c_api/scalar.h"
#include "runtime/call/arena.h"
#include "runtime/call/call.h"
#include "tulle/base/error.h"
#include "tulle/runtime/module.h"
#include "tulle/runtime/stream.h"
#include "tulle/runtime/threads.h"

namespace tulle::runtime {
namespace {

thread_local std::string last_message;
/// Points into `last_message`, unless there was no memory for that.
thread_local const char* last_error = "";

int report(TulleStatus status, const char* message) noexcept {
  try {
    last_message = message;
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory while reporting an error";
  }
  return status;
}

/// Runs `action`, and turns what it throws into a status.
template <typename Action>
int guarded(const Action& action, TulleStatus for_value_error = TULLE_ERROR_VALUE) noexcept {
  try {
    action();
    return TULLE_OK;
  } catch (const ValueError& error) {
    return report(for_value_error, error.what());
  } catch (const TypeError& error) {
    return report(TULLE_ERROR_TYPE, error.what());
  } catch (const OSError& error) {
    return report(TULLE_ERROR_OS, error.what());
  } catch (const MemoryError& error) {
    return report(TULLE_ERROR_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return report(TULLE_ERROR_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(TULLE_ERROR_OTHER, error.what());
  } catch (...) {
    return report(TULLE_ERROR_OTHER, "an extern function threw something that is no exception");
  }
}

struct Pointer {
  const char* name;
  const void* value;
};

/// The same, after checking that none of `pointers`, the arguments of `caller`, is null.
template <typename Action>
int guarded(const char* caller, std::initializer_list<Pointer> pointers, const Action& action,
            TulleStatus for_value_error = TULLE_ERROR_VALUE) noexcept {
  for (const Pointer& pointer : pointers) {
    if (pointer.value != nullptr) continue;
    return guarded([&] { throw ValueError(caller, ": ", pointer.name, " is null"); });
  }
  return guarded(action, for_value_error);
}

template <typename Element>
const Element& element_at(const std::vector<Element>& elements, int index, const char* caller,
                          const char* what) {
  if (static_cast<size_t>(index) < elements.size()) return elements[index];
  throw ValueError(caller, ": there is no ", what, " ", index, " (valid: 0..",
                   static_cast<int>(elements.size()) - 1, ")");
}

int64_t fixed_length(const std::string& text) {
  int64_t length = -1;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, length).ptr == end ? length : -1;
}

TulleParameterKind c_kind(Parameter::Kind kind) {
  if (kind == Parameter::Kind::kScalar) return TULLE_PARAMETER_SCALAR;
  return kind == Parameter::Kind::kInput ? TULLE_PARAMETER_INPUT : TULLE_PARAMETER_OUTPUT;
}

/// A TulleParameter and the arrays that it points to. A move keeps the pointers valid.
struct Description {
  explicit Description(const Parameter& source) {
    for (const std::string& length : source.shape) {
      shape.push_back(fixed_length(length));
      shape_text.push_back(length.c_str());
    }
    parameter = {source.name.c_str(),
                 c_kind(source.kind),
                 to_dl_type(source.dtype),
                 static_cast<int32_t>(shape.size()),
                 shape.data(),
                 shape_text.data()};
  }
  Description(Description&&) = default;

  std::vector<int64_t> shape;
  std::vector<const char*> shape_text;
  TulleParameter parameter{};
};

}  // namespace
}  // namespace tulle::runtime

namespace runtime = tulle::runtime;
using runtime::guarded;
using runtime::Value;

struct TulleFunction {
  explicit TulleFunction(runtime::Function source)
      : function(std::move(source)), signature(function.signature()) {
    for (const runtime::Parameter& parameter : signature) {
      const int position = static_cast<int>(arguments.size());
      arguments.push_back(position);
      if (parameter.kind != runtime::Parameter::Kind::kOutput) inputs.push_back(position);
      descriptions.emplace_back(parameter);
    }
  }

  /// Converts `tensors`, which stand for the parameters at `positions`. The values live as long as
  /// the enclosing scope of `arena`.
  const Value* values_of(const DLTensor* tensors, int count, const std::vector<int>& positions,
                         const char* noun, runtime::Arena& arena) const {
    if (static_cast<size_t>(count) != positions.size()) reject_count(count, positions, noun);
    if (count > 0 && tensors == nullptr) {
      throw tulle::ValueError(function.name(), ": the array of ", noun, "s is null");
    }
    Value* values = arena.push_array<Value>(count);
    for (int i = 0; i < count; ++i) {
      const bool is_scalar = signature[positions[i]].kind == runtime::Parameter::Kind::kScalar;
      new (values + i)
          Value(is_scalar ? runtime::read_scalar(tensors[i], function, positions[i]) : tensors[i]);
    }
    return values;
  }

  [[noreturn]] void reject_count(int count, const std::vector<int>& positions,
                                 const char* noun) const {
    std::string names;
    for (const int position : positions) {
      names += (names.empty() ? "" : ", ") + signature[position].name;
    }
    throw tulle::TypeError(function.name(), ": takes ", positions.size(), " ", noun,
                           positions.size() == 1 ? " (" : "s (", names, "), but got ", count);
  }

  const runtime::Function function;
  const std::vector<runtime::Parameter> signature;
  std::vector<runtime::Description> descriptions;
  /// The positions of all the parameters, and of those that are no outputs.
  std::vector<int> arguments;
  std::vector<int> inputs;
};

const char* tulle_last_error() { return runtime::last_error; }

const char* tulle_version() { return TULLE_VERSION; }

int tulle_set_num_threads(int count) {
  return guarded([&] { runtime::set_num_threads(count); });
}

int tulle_get_num_threads(int* out) {
  return guarded(__func__, {{"out", out}}, [&] { *out = runtime::get_num_threads(); });
}

int tulle_module_load(const char* path, TulleModule** out) {
  if (out != nullptr) *out = nullptr;
  const auto load = [&] { *out = new TulleModule{runtime::Module::load(path)}; };
  return guarded(__func__, {{"path", path}, {"out", out}}, load, TULLE_ERROR_MODULE);
}

void tulle_module_free(TulleModule* module) { delete module; }

int tulle_module_function_count(const TulleModule* module, int* out) {
  return guarded(__func__, {{"module", module}, {"out", out}},
                 [&] { *out = static_cast<int>(module->names.size()); });
}

int tulle_module_function_name(const TulleModule* module, int index, const char** out) {
  return guarded(__func__, {{"module", module}, {"out", out}}, [&, caller = __func__] {
    *out = runtime::element_at(module->names, index, caller, "function").c_str();
  });
}

int tulle_module_target(const TulleModule* module, const char** out) {
  return guarded(__func__, {{"module", module}, {"out", out}},
                 [&] { *out = module->module.target().c_str(); });
}

int tulle_module_get_function(TulleModule* module, const char* name, TulleFunction** out) {
  if (out != nullptr) *out = nullptr;
  const auto get = [&] { *out = new TulleFunction(module->module.get_function(name)); };
  return guarded(__func__, {{"module", module}, {"name", name}, {"out", out}}, get,
                 TULLE_ERROR_NOT_FOUND);
}

void tulle_function_free(TulleFunction* function) { delete function; }

int tulle_function_parameter_count(const TulleFunction* function, int* out) {
  return guarded(__func__, {{"function", function}, {"out", out}},
                 [&] { *out = static_cast<int>(function->signature.size()); });
}

int tulle_function_parameter(const TulleFunction* function, int index, const TulleParameter** out) {
  return guarded(__func__, {{"function", function}, {"out", out}}, [&, caller = __func__] {
    *out = &runtime::element_at(function->descriptions, index, caller, "parameter").parameter;
  });
}

int tulle_function_output_shape(const TulleFunction* function, const DLTensor* inputs, int count,
                                int output, int64_t* shape, int capacity) {
  return guarded(__func__, {{"function", function}}, [&, caller = __func__] {
    runtime::Arena& arena = runtime::Arena::of_this_thread();
    const runtime::Arena::Scope scope(arena);
    const Value* values = function->values_of(inputs, count, function->inputs, "input", arena);
    const std::vector<runtime::Shape> shapes = function->function.output_shapes(values, count);
    const runtime::Shape& found = runtime::element_at(shapes, output, caller, "output");
    if (static_cast<int>(found.size()) > capacity) {
      throw tulle::ValueError(caller, ": output ", output, " has rank ", found.size(),
                              ", but capacity is ", capacity);
    }
    if (shape == nullptr && !found.empty()) throw tulle::ValueError(caller, ": shape is null");
    std::copy(found.begin(), found.end(), shape);
  });
}

int tulle_function_call(TulleFunction* function, const DLTensor* args, int count, void* stream) {
  return guarded(__func__, {{"function", function}}, [&] {
    runtime::Arena& arena = runtime::Arena::of_this_thread();
    const runtime::Arena::Scope scope(arena);
    const Value* values = function->values_of(args, count, function->arguments, "argument", arena);
    std::optional<runtime::StreamScope> queue;
    if (const std::optional<runtime::Device> gpu = runtime::gpu_among(values, count)) {
      queue.emplace(*gpu, reinterpret_cast<runtime::Stream>(stream));
    }
    function->function.call(values, count);
  });
}

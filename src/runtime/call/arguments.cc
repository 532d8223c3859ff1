#include "runtime/call/arguments.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>

#include "runtime/arrays/layout.h"
#include "runtime/arrays/overlap.h"
#include "runtime/call/evaluate.h"
#include "tulle/base/error.h"

namespace tulle::runtime {
namespace {

using Kind = plan::Parameter::Kind;

/// The least magnitude that rounds to infinity in `dtype`.
double overflow_threshold(DataType dtype) {
  if (dtype == DataType::bfloat16()) return 0x1.ffp127;
  if (dtype.bits == 16) return 0x1.ffep15;
  return dtype.bits == 32 ? 0x1.ffffffp127 : std::numeric_limits<double>::infinity();
}

struct IntegerRange {
  int64_t lowest;
  uint64_t highest;
};

IntegerRange range_of(DataType dtype) {
  if (dtype.is_bool()) return {0, 1};
  const uint64_t highest = ~uint64_t{0} >> (64 - dtype.bits + dtype.is_signed());
  return {dtype.is_signed() ? static_cast<int64_t>(~highest) : 0, highest};
}

/// Whether each element of one array is the same bytes as the same element of the other.
bool same_elements(const DLTensor& a, const DLTensor& b) {
  if (address_of(a) != address_of(b) || element_bytes(a) != element_bytes(b)) return false;
  if (is_compact(a) && is_compact(b)) return span_of(a)->end == span_of(b)->end;
  if (!std::equal(a.shape, a.shape + a.ndim, b.shape, b.shape + b.ndim)) return false;
  for (int axis = 0; axis < a.ndim; ++axis) {
    if (stride_of(a, axis) != stride_of(b, axis)) return false;
  }
  return true;
}

class Binder {
 public:
  Binder(const Call& call, const Value* arguments, void* empty_array, Span* spans)
      : program_(call.program),
        function_(call.function),
        device_(call.device),
        arguments_(arguments),
        empty_array_(empty_array),
        frame_(call.frame),
        spans_(spans) {}

  void run() {
    const int count = static_cast<int>(function_.parameters.size());
    const int given = count - static_cast<int>(program_.constants_of(function_).size());
    for (int i = 0; i < count; ++i) {
      spans_[i] = {};
      if (i >= given && parameter(i).strides.empty()) {
        bind_constant(i);
      } else {
        parameter(i).kind == Kind::kScalar ? bind_scalar(i) : bind_array(i);
      }
    }
    for (const plan::Assign& binding : function_.bindings) {
      frame_[binding.slot] = evaluate(binding.value, frame_, function_);
    }
    for (int i = 0; i < count; ++i) {
      if (parameter(i).kind != Kind::kScalar) check_layout(i);
    }
    for (int i = 0; i < count; ++i) {
      if (parameter(i).kind == Kind::kOutput) check_overlap(i, given);
    }
  }

 private:
  const plan::Parameter& parameter(int i) const { return function_.parameters[i]; }
  const DLTensor& tensor(int i) const { return arguments_[i].as_tensor(); }

  std::string describe(int i) const {
    const bool bound = i + program_.constants_of(function_).size() >= function_.parameters.size();
    return bound ? "the constant " + parameter(i).name : describe_argument(function_, i);
  }

  template <typename Exception, typename... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void fail(int i, const Parts&... parts) const {
    throw Exception(function_.name, ": ", describe(i), " ", parts...);
  }

  void bind_scalar(int i) {
    const Value& value = arguments_[i];
    const DataType dtype = parameter(i).dtype;
    int64_t& slot = frame_[parameter(i).slot];
    if (!value.is_integer() && !(dtype.is_float() && value.kind() == Value::Kind::kFloat)) {
      fail<TypeError>(i, "must be a scalar of dtype ", dtype.stored(), ", but is ",
                      value.describe());
    }
    if (dtype.is_float()) {
      const double number = value.as_float();
      if (std::isfinite(number) && std::abs(number) >= overflow_threshold(dtype)) {
        fail<ValueError>(i, "is ", value.describe(), ", which is too large for ", dtype);
      }
      std::memcpy(&slot, &number, sizeof slot);
      return;
    }
    slot = value.as_int();
    const auto [lowest, highest] = range_of(dtype);
    const bool negative = value.kind() == Value::Kind::kInt && slot < 0;
    if (negative ? slot < lowest : static_cast<uint64_t>(slot) > highest) {
      fail<ValueError>(i, "is ", value.describe(), ", which does not fit ", dtype.stored(),
                       " (valid: ", lowest, "..", highest, ")");
    }
  }

  void bind_array(int i) {
    check_kind(i);
    const plan::Parameter& expected = parameter(i);
    const DLTensor& found = tensor(i);
    if (found.ndim > 0 && found.shape == nullptr) fail<ValueError>(i, "has a null shape pointer");
    const std::optional<Span> span = span_of(found);
    if (!span) fail<ValueError>(i, "has ", format_layout(found), ", which no array can have");
    spans_[i] = *span;
    if (!span->empty()) check_memory(i);

    int64_t* slot = frame_ + expected.slot;
    *slot++ = reinterpret_cast<intptr_t>(span->empty() ? empty_array_ : address_of(found));
    for (int axis = 0; axis < found.ndim; ++axis) *slot++ = found.shape[axis];
    if (expected.strides.empty()) return;
    for (int axis = 0; axis < found.ndim; ++axis) {
      *slot++ = span->empty() ? 0 : stride_of(found, axis);
    }
  }

  /// A model has thousands. Each was checked when it was bound, and no output can overlap it.
  void bind_constant(int i) {
    const DLTensor& found = tensor(i);
    const bool is_empty = std::count(found.shape, found.shape + found.ndim, 0) != 0;
    int64_t* slot = frame_ + parameter(i).slot;
    *slot = reinterpret_cast<intptr_t>(is_empty ? empty_array_ : address_of(found));
    std::copy_n(found.shape, found.ndim, slot + 1);
  }

  void check_kind(int i) const {
    const plan::Parameter& expected = parameter(i);
    if (arguments_[i].kind() != Value::Kind::kArray) {
      fail<TypeError>(i, "must be an array of dtype ", expected.dtype.stored(), ", but is ",
                      arguments_[i].describe());
    }
    const DLTensor& found = tensor(i);
    const DLDataType dtype = to_dl_type(expected.dtype);
    if (found.dtype.code != dtype.code || found.dtype.bits != dtype.bits ||
        found.dtype.lanes != dtype.lanes) {
      fail<TypeError>(i, "must have dtype ", expected.dtype.stored(), ", but has ",
                      dl_type_name(found.dtype));
    }
    if (device_of(found) != device_) {
      fail<ValueError>(i, "must be on ", device_.name(), ", but is on ", device_of(found).name(),
                       device_of(found).is_cpu()
                           ? ". Copy host arrays there with tulle.nd.array(array, ctx)."
                           : "");
    }
    if (found.ndim != static_cast<int>(expected.shape.size())) {
      fail<ValueError>(i, "must have rank ", expected.shape.size(), ", but has rank ", found.ndim);
    }
    if (expected.kind == Kind::kOutput && arguments_[i].access() == Access::kReadOnly) {
      fail<ValueError>(i, "is an output and must be writable, but is read-only");
    }
  }

  void check_memory(int i) const {
    const plan::Parameter& expected = parameter(i);
    const DLTensor& found = tensor(i);
    if (found.data == nullptr) fail<ValueError>(i, "has elements, but a null data pointer");
    const auto address = reinterpret_cast<uintptr_t>(address_of(found));
    const uintptr_t alignment = std::max(expected.alignment, expected.dtype.alignment());
    if (address % alignment != 0) {
      fail<ValueError>(i, "must be aligned to ", alignment, " bytes, but its address is ",
                       address % alignment, " past such a boundary");
    }
    if (expected.strides.empty() && !is_compact(found)) {
      fail<ValueError>(i, "must be compact and row-major, but has ", format_layout(found),
                       ". Pass a contiguous copy, or declare strides with decl_buffer.");
    }
  }

  void check_layout(int i) const {
    const plan::Parameter& expected = parameter(i);
    const DLTensor& found = tensor(i);
    for (int axis = 0; axis < found.ndim; ++axis) {
      check_axis(i, axis, "length", expected.shape[axis], found.shape[axis]);
    }
    if (expected.strides.empty() || spans_[i].empty()) return;
    for (int axis = 0; axis < found.ndim; ++axis) {
      if (found.shape[axis] == 1) continue;
      check_axis(i, axis, "stride", expected.strides[axis], stride_of(found, axis));
    }
  }

  void check_axis(int i, int axis, const char* what, const plan::Expected& expected,
                  int64_t found) const {
    const int64_t value = evaluate(expected.value, frame_, function_);
    if (value == found) return;
    const bool is_literal = expected.text.empty() || expected.text == std::to_string(value);
    fail<ValueError>(i, "must have ", what, " ", is_literal ? "" : expected.text + " = ", value,
                     " on axis ", axis, ", but has ", found, " (its shape is ",
                     format_tuple(tensor(i).shape, tensor(i).ndim), ")");
  }

  void check_overlap(int output, int count) const {
    const plan::Parameter& expected = parameter(output);
    if (!expected.strides.empty() && may_overlap_itself(tensor(output))) {
      fail<ValueError>(output, "is an output, so its elements must not share memory, but it has ",
                       format_layout(tensor(output)));
    }
    for (int other = 0; other < count; ++other) {
      if (other == output || !spans_[output].intersects(spans_[other])) continue;
      const bool in_place = std::count(expected.in_place.begin(), expected.in_place.end(), other);
      if (in_place && same_elements(tensor(output), tensor(other))) continue;
      if (!may_overlap(tensor(output), tensor(other))) continue;
      fail<ValueError>(output, "is an output and overlaps ", describe(other),
                       in_place ? ". Pass exactly the same array, or a separate one."
                                : ". Pass a separate array.");
    }
  }

  const Program& program_;
  const plan::Function& function_;
  const Device device_;
  const Value* const arguments_;
  void* const empty_array_;
  int64_t* const frame_;
  Span* const spans_;
};

[[noreturn]] void reject_count(const plan::Function& function, int expected, int count) {
  std::string names;
  for (int i = 0; i < expected; ++i) names += (i > 0 ? ", " : "") + function.parameters[i].name;
  throw TypeError(function.name, ": takes ", expected, expected == 1 ? " argument" : " arguments",
                  " (", names, "), but got ", count);
}

}  // namespace

std::string describe_argument(const plan::Function& function, int position) {
  const std::string text = concat("argument ", position + 1);
  if (static_cast<size_t>(position) >= function.parameters.size()) return text;
  return concat(text, " (", function.parameters[position].name, ")");
}

void bind_arguments(const Call& call, const Value* arguments, int count, void* empty_array) {
  const Constants& constants = call.program.constants_of(call.function);
  const size_t total = call.function.parameters.size();
  const auto expected = static_cast<int>(total - constants.size());
  if (count != expected) reject_count(call.function, expected, count);
  const Arena::Scope scope(call.arena);
  if (!constants.empty()) {
    Value* const all = call.arena.push_array<Value>(total);
    Value* next = std::uninitialized_copy_n(arguments, count, all);
    for (const auto& constant : constants) new (next++) Value(constant->on(call.device));
    arguments = all;
  }
  Binder(call, arguments, empty_array, call.arena.push_array<Span>(total)).run();
}

}  // namespace tulle::runtime

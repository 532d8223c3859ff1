#include "tulle/runtime/operands.h"

#include "runtime/arrays/layout.h"
#include "runtime/arrays/overlap.h"
#include "tulle/base/error.h"

namespace tulle::runtime {

const DLTensor& checked_array(const Value& value, const char* label) {
  if (value.kind() != Value::Kind::kArray) {
    throw TypeError(label, " must be an array, but is ", value.describe());
  }
  const DLTensor& tensor = value.as_tensor();
  if (!from_dl_type(tensor.dtype)) {
    throw TypeError(label, " has dtype ", dl_type_name(tensor.dtype), ", which is not supported");
  }
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank) {
    throw ValueError(label, " may have up to ", kMaxRank, " axes, but has ", tensor.ndim);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) {
    throw ValueError(label, " has a null shape pointer");
  }
  const std::optional<Span> span = span_of(tensor);
  if (!span) throw ValueError(label, " has ", format_layout(tensor), ", which no array can have");
  if (!span->empty() && tensor.data == nullptr) {
    throw ValueError(label, " has elements, but a null data pointer");
  }
  return tensor;
}

void check_output(const Value& output, const char* label, const DLTensor& input,
                  const char* input_name) {
  const DLTensor& tensor = output.as_tensor();
  if (output.access() == Access::kReadOnly) {
    throw ValueError(label, " must be writable, but is read-only");
  }
  if (may_overlap_itself(tensor)) {
    throw ValueError(label, " has ", format_layout(tensor), ", so its elements share memory");
  }
  if (may_overlap(tensor, input)) {
    throw ValueError(label, " overlaps ", input_name, ". Pass a separate array.");
  }
}

bool is_plain(const DLTensor& tensor) {
  const auto address = reinterpret_cast<uintptr_t>(address_of(tensor));
  return (address & (element_bytes(tensor) - 1)) == 0 && is_compact(tensor);
}

std::string shape_text(const int64_t* lengths, int rank) { return format_tuple(lengths, rank); }

}  // namespace tulle::runtime

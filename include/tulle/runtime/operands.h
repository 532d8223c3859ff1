// Checks for callers that hand a compiled function copies or parts of a user's arrays.
#pragma once

#include <string>

#include "tulle/runtime/value.h"

namespace tulle::runtime {

/// The array that `value` refers to, which is of a supported type and has a possible layout. Throws
/// TypeError or ValueError, with a message that starts with `label`.
const DLTensor& checked_array(const Value& value, const char* label);

/// Throws ValueError unless `output` is writable, and shares no memory with `input` or among its
/// own elements. Both have passed checked_array, and are on one device.
void check_output(const Value& output, const char* label, const DLTensor& input,
                  const char* input_name);

/// Whether a compiled function can take such an array as it is: compact, row-major and aligned.
bool is_plain(const DLTensor& tensor);

/// As Python prints a shape: "(3,)", "(2, 3)".
std::string shape_text(const int64_t* lengths, int rank);

}  // namespace tulle::runtime

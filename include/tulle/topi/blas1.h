// Level 1 of BLAS: operations on dense vectors. docs/linalg.md describes them.
//
// The vectors of a call have rank 1, any strides, and one length, floating type and device; `sum`
// also takes integers. `alpha` and `beta` are numbers, or arrays without axes on that device.
//
// A call runs on the device of its vectors, and on a GPU only queues its work on the current
// stream. A kernel is compiled once for all lengths. Mistakes throw TypeError or ValueError.
#pragma once

#include <string>
#include <vector>

#include "tulle/runtime/value.h"
#include "tulle/topi/elementwise.h"

namespace tulle::topi::blas1 {

using runtime::Value;

/// The definition of the routine `name` below. The operands are its parameters before `out`.
Tensor define(const std::string& name, const std::vector<Operand>& operands);
/// Runs the routine `name`.
void run(const std::string& name, const std::vector<Value>& operands, const Value& out);

// `out` is a vector like the others. It may be one of them, but must not overlap them otherwise.

/// out = alpha · x
inline void scale(const Value& alpha, const Value& x, const Value& out) {
  run("scale", {alpha, x}, out);
}
/// out = alpha · x + y
inline void axpy(const Value& alpha, const Value& x, const Value& y, const Value& out) {
  run("axpy", {alpha, x, y}, out);
}
/// out = alpha · x + beta · y. With beta 0, the elements of `y` take no part.
inline void axpby(const Value& alpha, const Value& x, const Value& beta, const Value& y,
                  const Value& out) {
  run("axpby", {alpha, x, beta, y}, out);
}
inline void add(const Value& x, const Value& y, const Value& out) { run("add", {x, y}, out); }
inline void subtract(const Value& x, const Value& y, const Value& out) {
  run("subtract", {x, y}, out);
}
inline void multiply(const Value& x, const Value& y, const Value& out) {
  run("multiply", {x, y}, out);
}
inline void divide(const Value& x, const Value& y, const Value& out) { run("divide", {x, y}, out); }

// `out` has no axes, and the type and device of the vectors, so it can be the `alpha` of a later
// call without a wait. Floating terms are made and added in float64, and rounded once.

inline void dot(const Value& x, const Value& y, const Value& out) { run("dot", {x, y}, out); }
inline void sum(const Value& x, const Value& out) { run("sum", {x}, out); }
/// The sum of the magnitudes.
inline void nrm1(const Value& x, const Value& out) { run("nrm1", {x}, out); }
/// The Euclidean length, which overflows or underflows only if the result does.
inline void nrm2(const Value& x, const Value& out) { run("nrm2", {x}, out); }

}  // namespace tulle::topi::blas1

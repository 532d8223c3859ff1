// The functions that solvers run. Each is compiled once in a process, for vectors of any length.
#pragma once

#include "solvers/state.h"
#include "tulle/base/target.h"
#include "tulle/runtime/module.h"
#include "tulle/te/tensor.h"

namespace tulle::topi::solvers {

// Parts of definitions.

Shape vector_shape();
Tensor state_placeholder();
/// sum + factor · element, or `sum` alone if the factor is 0.
Expr add_term(const Expr& sum, const Expr& factor, const Expr& element);
/// What `define` makes of `state`, whose scalars have the type `wide`.
Tensor next_state(const Tensor& state, DataType wide,
                  const std::function<StateExpr(const StateExpr&)>& define, const Label& label);

/// Those for one type of vector and one target. An output vector may be one of the inputs. A
/// vector whose factor is 0 takes no part, whatever it holds.
class Kernels {
 public:
  /// `target` is from unchecked_target.
  Kernels(DataType dtype, const Target& target) : dtype_(dtype), target_(target) {}

  const Target& target() const { return target_; }

  /// (a, b, squares, dot) sums ā · a and ā · b in double precision. If `weighted`, b holds weights,
  /// and the second sum is of ā · b · a.
  const runtime::Function& dots(bool weighted) const;

  /// (out, base, [weights,] state, {slot, vector}...) gives base + Σ state[slot] · vector, where
  /// weights multiply the base.
  const runtime::Function& update(int terms, bool weighted) const;

  /// (out, {factor, vector}...) gives Σ factor · vector for real factors, in double precision.
  const runtime::Function& blend(int terms) const;

  /// (parts, basis, w) gives the product of each conjugated row of the basis with w, as a float64
  /// array of [rows, 2] that has the real and the imaginary part.
  const runtime::Function& project() const;
  /// (out, w, basis, parts) gives w less those multiples of the rows.
  const runtime::Function& take_off() const;

  /// (out, x)
  const runtime::Function& cast(DataType from, DataType to) const;

  /// (out, state, x, old) gives x if state[kKeep], and otherwise `old`.
  const runtime::Function& keep() const;

  /// (out, first, x) gives 1 / x for an x of type `source`. `first` is the int64 position of the
  /// first element of `out` that is 0 or not finite, or else at least the length.
  const runtime::Function& reciprocal(DataType source) const;

  /// (next, state, squares, dot)
  const runtime::Function& transition(const Transition& transition) const;

 private:
  DataType dtype_;
  const Target& target_;
};

}  // namespace tulle::topi::solvers

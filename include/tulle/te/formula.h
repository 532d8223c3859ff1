// An expression of a few values as plain text, which can be a key or be stored.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tulle/ir/expr.h"

namespace tulle {

/// Throws ValueError if `value` reads a tensor, or a variable that is not among `parameters`.
std::string spell_formula(const Expr& value, const std::vector<Expr>& parameters);

/// For a reduction of one value, the formula that merges two of those, and that of the identity.
/// Throws TypeError for any other expression.
std::pair<std::string, std::string> spell_reducer(const Expr& reduction);

/// Throws ValueError or TypeError if `text` is no formula of these arguments.
Expr apply_formula(const std::string& text, const std::vector<Expr>& arguments);

}  // namespace tulle

// The tensors and the products of a recurrent layer, in the layout that suits its weights.
#pragma once

#include <string>
#include <vector>

#include "tulle/topi/recurrent.h"

namespace tulle::topi {

Shape shape_of(const Weight& weight);

/// A value is addressed by a step, a sample and a feature. In memory the step is outermost. The
/// feature is innermost, except beside a sparse recurrent weight, whose entries each scale a whole
/// vector of samples.
///
/// A history is a tensor of a scan: row 0 is the initial one, and row t is the result of step t.
/// A table is a matrix of the features of steps 1 to T and of all samples.
class Steps {
 public:
  using Value = std::function<Expr(const Expr& t, const Expr& n, const Expr& j)>;
  using Values = std::function<std::vector<Expr>(const Expr& t, const Expr& n, const Expr& j)>;

  Steps(Expr count, Expr samples, DataType type, const Weight& recurrent);

  Tensor state(const Expr& features, const std::string& name) const;
  /// The init of a state, from [samples, features] or from zero.
  Tensor initial(const Expr& features, const std::optional<Tensor>& values,
                 const std::string& name) const;
  /// Histories that one loop nest computes.
  std::vector<Tensor> histories(const Expr& features, const Values& values,
                                const Label& label) const;
  Expr at(const Tensor& history, const Expr& t, const Expr& n, const Expr& j) const;
  /// The history of `addend` plus the product of the weight, or its transpose, with the row of
  /// `history` that is `lag` steps earlier.
  Tensor step_product(const Weight& weight, bool transposed, const Tensor& history, int lag,
                      const Value& addend, const std::string& name) const;

  Tensor table(const Expr& features, const Value& value, const std::string& name) const;
  Expr in_table(const Tensor& table, const Expr& t, const Expr& n, const Expr& j) const;
  /// The table of the products of the weight, or its transpose, with the features in `table`.
  Tensor table_product(const Weight& weight, bool transposed, const Tensor& table) const;
  /// The sum of each feature over a table.
  Tensor totals(const Tensor& table, const std::string& name) const;
  /// The sum of the outer products of the features in two tables, where `weight` has entries.
  Tensor outer_products(const Weight& weight, const Tensor& left, const Tensor& right,
                        const std::string& name) const;

 private:
  /// `outer`, then a sample and a feature in the order that they have in memory.
  Shape ordered(Shape outer, const Expr& sample, const Expr& feature) const;
  /// A table with a row for each feature.
  Tensor by_features(const Tensor& table) const;

  Expr count_;
  Expr samples_;
  DataType type_;
  bool samples_innermost_;
};

}  // namespace tulle::topi

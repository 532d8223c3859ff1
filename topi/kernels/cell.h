// A variable of written-out loops.
#pragma once

#include <string>
#include <vector>

#include "tulle/te/extern.h"

namespace tulle::topi {

constexpr DataType kInt64 = DataType::signed_int(64);

/// It belongs to one thread, for the rest of the builder's enclosing block.
class Cell {
 public:
  Cell(StmtBuilder& builder, const std::string& name, DataType type, const Expr& initial)
      : builder_(builder), tensor_(builder.allocate({}, type, name)) {
    set(initial);
  }

  /// These read the cell wherever they are used.
  Expr get() const { return tensor_(std::vector<Expr>()); }
  Expr index() const { return to_index(get()); }
  /// The index at this point of the loops, whatever is set later.
  Expr now() const { return builder_.let(tensor_.name() + "_now", index()); }

  void set(const Expr& value) const { builder_.store(tensor_, {}, value); }
  void add(const Expr& value) const { set(get() + cast(tensor_.dtype(), value)); }

 private:
  StmtBuilder& builder_;
  Tensor tensor_;
};

}  // namespace tulle::topi

// A function's parameters: their checks, and the sizes that follow from them.
#pragma once

#include <string>
#include <vector>

#include "ir/analyzer.h"
#include "ir/verifier.h"
#include "lower/definitions.h"
#include "lower/frame.h"
#include "tulle/te/signature.h"

namespace tulle::lowering {

class Signature {
 public:
  struct Array {
    TensorArgument argument;
    int position;
    /// In elements; empty for a compact array.
    std::vector<Expr> strides;
    bool aliased = false;
  };

  /// Throws ValueError for arguments that do not fit the schedule, or leave a size open.
  Signature(const std::string& name, const std::vector<Argument>& arguments,
            const Definitions& definitions);

  /// Null unless `buffer` is an argument.
  const Array* find(const ir::BufferRef& buffer) const;
  bool has(const ir::BufferRef& buffer) const { return find(buffer) != nullptr; }
  /// How a message names `buffer`: by position, if its name does not single it out.
  std::string label(const ir::BufferRef& buffer) const;

  /// What holds once the runtime has accepted the arguments.
  const ir::Analyzer& facts() const { return facts_; }
  /// A plan with parameters and bindings, whose steps check the conditions; and the slots that it
  /// uses.
  const plan::Function& head() const { return head_; }
  const Frame& frame() const { return frame_; }
  /// The arguments, in order.
  const std::vector<ir::Piece>& parameters() const { return parameters_; }

  /// Throws ValueError if `body` uses a variable that no argument gives a value.
  void check_variables(const Stmt& body) const;

 private:
  void add_scalar(const Expr& variable);
  void add_condition(const Expr& condition);
  void add_array(TensorArgument argument, const Definitions& definitions);
  void solve_sizes();
  bool solve(const Expr& size, const plan::Expr& found);
  void solve_broadcast_size(const Expr& variable);
  void expect_layout(const Array& array);
  plan::Expected expected(const Expr& size) const;
  void allow_in_place(const Definitions& definitions);
  [[noreturn]] void report_open(const Expr& variable) const;

  std::vector<Array> arrays_;
  /// Positions in `arrays_`.
  std::unordered_map<const ir::Buffer*, size_t> numbers_;
  std::vector<ir::Piece> parameters_;
  ir::Analyzer facts_;
  plan::Function head_;
  Frame frame_;
};

}  // namespace tulle::lowering

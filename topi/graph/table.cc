#include "graph/table.h"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "tulle/base/process.h"

namespace tulle::topi::graph {
namespace {

/// The operators that take complex operands. All others order numbers, or would need a conjugate.
constexpr std::string_view kTakeComplex =
    " abs add all any astype at_columns at_entries broadcast_to column_fold column_totals "
    "concatenate conjugate constant_power count densify detach divide entry_dots equal exp "
    "expand_dims fold full_like imag isfinite isinf isnan line_ones log logical_and logical_not "
    "logical_or logical_xor matmul mean multiply negative not_equal pad power prod real reshape "
    "sign slice sparse_matmul sparse_transpose spread sqrt square squeeze subtract sum take "
    "to_dense transpose triangle values where with_values without_zeros ";

struct Index {
  Table table;
  std::unordered_map<std::string_view, const Operator*> by_name;
};

const Index& index() {
  return made_once([] {
    Index all;
    for (const auto add :
         {add_attention, add_elementwise, add_entry_features, add_images, add_indexing, add_lengths,
          add_level1, add_lines, add_matrices, add_products, add_recurrent, add_reductions,
          add_scans, add_semirings, add_shapes, add_softmax}) {
      add(all.table);
    }
    for (const Operator& op : all.table) all.by_name.emplace(op.name, &op);
    return all;
  });
}

}  // namespace

const Operator& find_operator(std::string_view name) {
  const auto found = index().by_name.find(name);
  if (found == index().by_name.end()) throw ValueError("there is no operator '", name, "'");
  return *found->second;
}

std::vector<OperatorInfo> list_operators() {
  std::vector<OperatorInfo> rows;
  for (const Operator& op : index().table)
    rows.push_back({op.name, op.define != nullptr, !op.gradient.empty()});
  return rows;
}

std::vector<DataType> Call::types(int first) const {
  std::vector<DataType> found;
  for (int i = first; i < count(); ++i)
    found.push_back(std::visit([](const auto& operand) { return operand.dtype(); }, operands[i]));
  return found;
}

char Operator::kind_of(size_t position) const {
  char last = 0;
  for (const char letter : operands) {
    if (letter == '*') return last;
    if (letter == '|') continue;
    if (position-- == 0) return letter;
    last = letter;
  }
  return 0;
}

void Operator::check_type(DataType operand) const {
  if (!operand.is_complex() || kTakeComplex.find(concat(" ", name, " ")) != std::string::npos)
    return;
  throw TypeError(name, " needs real numbers, but an operand is ", operand,
                  ". Take its real part or its magnitude first");
}

void Operator::check(const std::vector<const Type*>& types, const Attributes& given) const {
  if (define == nullptr) throw TypeError(name, " stands for other operators, and cannot be a node");
  const size_t least = std::min(operands.find_first_of("|*"), operands.size());
  if (types.size() < least || kind_of(types.size() - 1) == 0)
    throw TypeError(name, " cannot take ", types.size(), " operand(s)");
  for (size_t i = 0; i < types.size(); ++i) {
    check_type(types[i]->dtype);
    if (kind_of(i) == (types[i]->is_matrix() ? 'd' : 's')) {
      throw TypeError(name, ": operand ", i + 1, " must be ",
                      types[i]->is_matrix() ? "dense" : "a sparse matrix");
    }
  }
  size_t known = 0;
  std::istringstream words(attributes);
  for (std::string word; words >> word;) {
    const bool is_optional = word.back() == '?';
    if (is_optional) word.pop_back();
    const bool is_given = given.find(word) != nullptr;
    if (!is_given && !is_optional) throw TypeError(name, " needs the attribute ", word);
    known += is_given ? 1 : 0;
  }
  if (known != given.items().size())
    throw TypeError(name, " takes no other attributes than '", attributes, "'");
}

void broadcast_operands(Sizing& node) {
  std::vector<int> all(node.count());
  std::iota(all.begin(), all.end(), 0);
  node.broadcast(all);
}

TypeError no_gradient(const std::string& what) {
  return TypeError(what, " has no gradient, but an operand requires one. ",
                   "Detach that operand, or call it under torch.no_grad().");
}

int choice(const Attribute& value, const std::vector<std::string_view>& choices, const char* what) {
  const auto found = std::find(choices.begin(), choices.end(), value.text());
  if (found == choices.end()) throw ValueError(what, " cannot be '", value.text(), "'");
  return static_cast<int>(found - choices.begin());
}

}  // namespace tulle::topi::graph

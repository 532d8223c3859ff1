// A formula lists words in postfix order, such as "$0 $1 + int32=2 *". A floating constant has the
// bits of its double. Lineages store this text.
#include "tulle/te/formula.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "ir/nodes.h"
#include "tulle/base/error.h"

namespace tulle {
namespace {

using Binary = Expr (*)(const Expr&, const Expr&);

/// In the order of ir::BinaryOp.
const std::array<std::pair<const char*, Binary>, 16> kBinaries{
    {{"+", operator+ },
      {"-", operator- },
       {"*", operator* },
        {"/", operator/ },
         {"%", operator% }, {"min", min}, {"max", max},
          {"&", operator& },
           {"|", operator| },
            {"^", operator^ },
             {"<<", operator<< },
              {">>", operator>> },
               {"==", operator== }, {"!=", operator!= }, {"<", operator<}, {"<=", operator<= } } };

void spell(std::ostream& out, const Expr& value, const std::vector<Expr>& parameters) {
  const auto same = [&](const Expr& parameter) { return parameter.same_as(value); };
  if (const auto found = std::find_if(parameters.begin(), parameters.end(), same);
      found != parameters.end()) {
    out << '$' << found - parameters.begin() << ' ';
    return;
  }
  if (ir::as<ir::Load>(value) != nullptr || ir::as<ir::Variable>(value) != nullptr ||
      ir::as<ir::Reduce>(value) != nullptr) {
    throw ValueError("the expression may use only its arguments and constants, but has ", value);
  }
  for (const Expr& operand : value->args) spell(out, operand, parameters);
  const DataType type = value.type().stored();
  if (const auto* number = ir::as<ir::Constant>(value)) {
    int64_t bits = number->integer;
    if (type.is_inexact()) std::memcpy(&bits, &number->real, sizeof bits);
    out << type << '=' << bits;
  } else if (const auto* binary = ir::as<ir::Binary>(value)) {
    out << kBinaries.at(static_cast<size_t>(binary->op)).first;
  } else if (const auto* call = ir::as<ir::Call>(value)) {
    if (call->intrinsic == ir::Intrinsic::kNegate) {
      out << "negative";
    } else {
      out << ir::name_of(call->intrinsic) << '/' << value->args.size();
    }
  } else {
    ir::as<ir::Cast>(value) != nullptr ? out << "as:" << type : out << "select";
  }
  out << ' ';
}

/// Takes the operands of `word` from the end of `stack`.
Expr applied(const std::string& word, std::vector<Expr>& stack) {
  const auto take = [&](std::ptrdiff_t count) {
    if (std::ptrdiff_t(stack.size()) < count)
      throw ValueError("a formula lacks operands for ", word);
    std::vector<Expr> taken(stack.end() - count, stack.end());
    stack.resize(stack.size() - count);
    return taken;
  };
  for (const auto& [name, function] : kBinaries) {
    if (word != name) continue;
    const std::vector<Expr> x = take(2);
    return function(x[0], x[1]);
  }
  if (word == "negative") return -take(1)[0];
  if (word == "select") {
    const std::vector<Expr> x = take(3);
    return select(x[0], x[1], x[2]);
  }
  const size_t mark = word.find_first_of(":/=");
  if (mark == std::string::npos) throw ValueError("a formula has the unknown word ", word);
  const std::string head = word.substr(0, mark);
  const std::string tail = word.substr(mark + 1);
  if (word[mark] == ':') return cast(DataType::parse(tail), take(1)[0]);
  if (word[mark] == '/') return math(head, take(tail == "2" ? 2 : 1));
  const DataType type = DataType::parse(head);
  const int64_t bits = std::strtoll(tail.c_str(), nullptr, 10);
  double real = 0;
  std::memcpy(&real, &bits, sizeof real);
  return type.is_inexact() ? ir::Constant::make_real(type, real) : ir::Constant::make(type, bits);
}

}  // namespace

std::string spell_formula(const Expr& value, const std::vector<Expr>& parameters) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  spell(text, value, parameters);
  return text.str();
}

std::pair<std::string, std::string> spell_reducer(const Expr& reduction) {
  const auto* node = reduction.defined() ? ir::as<ir::Reduce>(reduction) : nullptr;
  if (node == nullptr || node->combiner->combined.size() != 1)
    throw TypeError("expected a reduction of one value");
  const auto& [left, right, combined, identity] = *node->combiner;
  return {spell_formula(combined[0], {left[0], right[0]}), spell_formula(identity[0], {})};
}

Expr apply_formula(const std::string& text, const std::vector<Expr>& arguments) {
  std::istringstream words(text);
  std::vector<Expr> stack;
  for (std::string word; words >> word;) {
    const size_t position = std::strtoull(word.c_str() + 1, nullptr, 10);
    const bool is_argument = word[0] == '$' && position < arguments.size();
    stack.push_back(is_argument ? arguments[position] : applied(word, stack));
  }
  if (stack.size() != 1) throw ValueError("a formula gives ", stack.size(), " values, not one");
  return stack[0];
}

}  // namespace tulle

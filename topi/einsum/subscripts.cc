#include "einsum/subscripts.h"

#include <algorithm>
#include <map>

#include "tulle/base/error.h"

namespace tulle::topi::notation {
namespace {

using runtime::Shape;

/// A letter, or for the axes of an ellipsis -1 for the last, -2 for the one before, and so on.
using Labels = std::vector<int>;

constexpr const char* kEllipsis = "...";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
std::string name_of(int label) {
  return label > 0 ? std::string(1, static_cast<char>(label)) : concat("(axis ", label, " of ...)");
}

/// The letters before and after the ellipsis of one term.
struct Term {
  Term(const std::string& text, const std::string& owner) : ellipsis(text.find(kEllipsis)) {
    letters = text.substr(0, ellipsis) + (has_ellipsis() ? text.substr(ellipsis + 3) : "");
    if (std::all_of(letters.begin(), letters.end(), is_letter)) return;
    throw ValueError("einsum: the subscripts of ", owner,
                     " may have letters and one '...', but are '", text, "'");
  }

  bool has_ellipsis() const { return ellipsis != std::string::npos; }
  Labels labels(size_t unnamed) const {
    Labels all(letters.begin(), letters.end());
    for (int axis = 1; has_ellipsis() && axis <= static_cast<int>(unnamed); ++axis)
      all.insert(all.begin() + static_cast<std::ptrdiff_t>(ellipsis), -axis);
    return all;
  }

  size_t ellipsis;
  std::string letters;
};

std::vector<Labels> read_operands(const std::string& text, const std::vector<Shape>& shapes) {
  const size_t terms = std::count(text.begin(), text.end(), ',') + 1;
  if (terms != shapes.size()) {
    throw ValueError("einsum: the subscripts name ", terms, " operand(s), but there are ",
                     shapes.size());
  }
  std::vector<Labels> operands;
  for (size_t start = 0; operands.size() < terms;) {
    const std::string own = text.substr(start, text.find(',', start) - start);
    const std::string owner = concat("operand ", operands.size());
    const Term term(own, owner);
    const size_t rank = shapes[operands.size()].size();
    if (term.letters.size() > rank || (term.letters.size() < rank && !term.has_ellipsis()))
      throw ValueError("einsum: ", owner, " has ", rank, " axes, but its subscripts are '", own,
                       "'");
    operands.push_back(term.labels(rank - term.letters.size()));
    start += own.size() + 1;
  }
  return operands;
}

/// `uses` counts the axes of each label.
Labels read_result(const std::string& text, const std::map<int, int>& uses) {
  const size_t unnamed = uses.empty() ? 0 : std::max(-uses.begin()->first, 0);
  const Term term(text, "the result");
  if (unnamed > 0 && !term.has_ellipsis())
    throw ValueError("einsum: the operands have axes for '...', but the result has no '...'");
  for (const char letter : term.letters) {
    if (uses.count(letter) == 0)
      throw ValueError("einsum: the result has the index ", letter, ", which no operand has");
    if (std::count(term.letters.begin(), term.letters.end(), letter) > 1)
      throw ValueError("einsum: the result has the index ", letter, " twice");
  }
  return term.labels(unnamed);
}

}  // namespace

IndexSet set_of(const Indices& indices) {
  IndexSet set = 0;
  for (const int index : indices) set |= only(index);
  return set;
}

Indices listed(IndexSet set) {
  Indices indices;
  for (; set != 0; set &= set - 1) indices.push_back(__builtin_ctzll(set));
  return indices;
}

Indices among(const Indices& indices, IndexSet set) {
  Indices some;
  std::copy_if(indices.begin(), indices.end(), std::back_inserter(some),
               [=](int index) { return has(set, index); });
  return some;
}

Indices joined(Indices first, const Indices& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<int> positions_in(const Indices& indices, const Indices& wanted) {
  std::vector<int> positions;
  positions.reserve(wanted.size());
  for (const int index : wanted)
    positions.push_back(
        static_cast<int>(std::find(indices.begin(), indices.end(), index) - indices.begin()));
  return positions;
}

int Subscripts::add_index(std::string name, int64_t length) {
  if (names.size() == kMostIndices)
    throw ValueError("einsum: there are more than ", kMostIndices - 1, " indices");
  names.push_back(std::move(name));
  lengths.push_back(length);
  return static_cast<int>(names.size()) - 1;
}

Shape Subscripts::lengths_of(const Indices& indices) const {
  Shape shape;
  for (const int index : indices) shape.push_back(lengths[index]);
  return shape;
}

std::string Subscripts::text(const Indices& indices) const {
  std::string all;
  for (const int index : indices) all += names[index];
  return all;
}

Subscripts read_subscripts(const std::string& text, const std::vector<Shape>& shapes) {
  std::string plain = text;
  plain.erase(std::remove(plain.begin(), plain.end(), ' '), plain.end());
  const size_t arrow = plain.find("->");
  const std::vector<Labels> operands = read_operands(plain.substr(0, arrow), shapes);

  std::map<int, int> uses;
  // By label: its length, and an operand that has it.
  std::map<int, std::pair<int64_t, size_t>> found;
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    for (size_t axis = 0; axis < operands[operand].size(); ++axis) {
      const int label = operands[operand][axis];
      const int64_t length = shapes[operand][axis];
      auto& known = found.try_emplace(label, length, operand).first->second;
      ++uses[label];
      if (label < 0 && known.first == 1) known = {length, operand};
      if (known.first == length || (label < 0 && length == 1)) continue;
      throw ValueError("einsum: the index ", name_of(label), " has the length ", known.first,
                       " in operand ", known.second, ", but ", length, " in operand ", operand);
    }
  }
  Labels result;
  for (const auto& [label, count] : uses) {
    if (label < 0 || count == 1) result.push_back(label);
  }
  if (arrow != std::string::npos) result = read_result(plain.substr(arrow + 2), uses);

  Subscripts subscripts;
  std::map<int, int> numbers;
  const auto index_of = [&](int label) {
    if (numbers.count(label) == 0)
      numbers[label] = subscripts.add_index(name_of(label), found[label].first);
    return numbers[label];
  };
  for (const int label : result) subscripts.result.push_back(index_of(label));
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    Indices& own = subscripts.operands.emplace_back();
    for (const int label : operands[operand]) {
      const bool broadcasts = shapes[operand][own.size()] != found[label].first;
      own.push_back(broadcasts ? subscripts.add_index("1", 1) : index_of(label));
    }
  }
  return subscripts;
}

}  // namespace tulle::topi::notation

// The attributes of nodes.
#include <algorithm>

#include "tulle/base/error.h"
#include "tulle/topi/graph/graph.h"

namespace tulle::topi::graph {
namespace {

template <typename Kind>
const Kind& expect(const Attribute::Contents& contents, const char* kind) {
  if (const Kind* found = std::get_if<Kind>(&contents)) return *found;
  throw TypeError("an attribute must be ", kind);
}

}  // namespace

bool Attribute::flag() const { return expect<bool>(contents_, "true or false"); }

int64_t Attribute::integer() const { return expect<int64_t>(contents_, "an integer"); }

int Attribute::axis() const {
  const int64_t number = integer();
  if (number != static_cast<int>(number)) throw ValueError("there is no axis ", number);
  return static_cast<int>(number);
}

double Attribute::number() const {
  const auto* whole = std::get_if<int64_t>(&contents_);
  return whole != nullptr ? static_cast<double>(*whole) : expect<double>(contents_, "a number");
}

const std::string& Attribute::text() const { return expect<std::string>(contents_, "a text"); }

const Attribute::List& Attribute::list(std::optional<size_t> length) const {
  const List& items = expect<List>(contents_, "a list");
  if (length && items.size() != *length)
    throw ValueError("an attribute must have ", *length, " items, but has ", items.size());
  return items;
}

std::vector<int64_t> Attribute::integers(std::optional<size_t> length) const {
  std::vector<int64_t> numbers;
  for (const Attribute& item : list(length)) numbers.push_back(item.integer());
  return numbers;
}

std::vector<int> Attribute::axes() const {
  std::vector<int> numbers;
  for (const Attribute& item : list()) numbers.push_back(item.axis());
  return numbers;
}

const Attribute* Attributes::find(std::string_view name) const {
  for (const auto& [own, value] : items_) {
    if (own == name) return &value;
  }
  return nullptr;
}

const Attribute& Attributes::operator[](std::string_view name) const {
  if (const Attribute* found = find(name)) return *found;
  throw TypeError("the attribute ", name, " is missing");
}

Attributes& Attributes::set(std::string_view name, Attribute value) {
  const auto is_named = [&](const Item& item) { return item.first == name; };
  if (const auto old = std::find_if(items_.begin(), items_.end(), is_named); old != items_.end()) {
    old->second = std::move(value);
  } else {
    items_.emplace_back(name, std::move(value));
  }
  return *this;
}

Attributes Attributes::with(std::string_view name, Attribute value) const {
  Attributes result = *this;
  result.set(name, std::move(value));
  return result;
}

Attributes Attributes::without(std::string_view name) const {
  Attributes result;
  std::copy_if(items_.begin(), items_.end(), std::back_inserter(result.items_),
               [&](const Item& item) { return item.first != name; });
  return result;
}

}  // namespace tulle::topi::graph

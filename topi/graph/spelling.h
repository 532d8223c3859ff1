// Spells the parts of a graph as bytes, which differ wherever the parts do.
#pragma once

#include "tulle/topi/graph/graph.h"

namespace tulle::topi::graph {

inline void spell(std::string& bytes, int64_t number) {
  // Most are small, and then take one byte.
  auto rest = static_cast<uint64_t>(number) + 1;
  for (; rest >= 128; rest /= 128) bytes.push_back(static_cast<char>(rest | 128));
  bytes.push_back(static_cast<char>(rest));
}

inline void spell(std::string& bytes, std::string_view text) {
  spell(bytes, static_cast<int64_t>(text.size()));
  bytes += text;
}

inline void spell(std::string& bytes, Ref ref) {
  spell(bytes, ref.node);
  spell(bytes, ref.position);
}

void spell(std::string& bytes, const Type& type);
void spell(std::string& bytes, const Attribute& attribute);
void spell(std::string& bytes, const Attributes& attributes);

template <typename Item>
void spell(std::string& bytes, const std::vector<Item>& items) {
  spell(bytes, static_cast<int64_t>(items.size()));
  for (const Item& item : items) spell(bytes, item);
}

inline void spell(std::string& bytes, const Type& type) {
  const auto& [kind, shape, dtype, entries] = type;
  bytes.push_back(static_cast<char>(kind));
  bytes.push_back(static_cast<char>(dtype.code));
  bytes.push_back(static_cast<char>(dtype.bits));
  spell(bytes, shape);
  spell(bytes, entries);
}

inline void spell(std::string& bytes, const Attribute& attribute) {
  bytes.push_back(static_cast<char>(attribute.contents().index()));
  const auto spell_contents = [&](const auto& value) {
    using Kind = std::decay_t<decltype(value)>;
    if constexpr (std::is_arithmetic_v<Kind>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<Kind, std::string>) {
      spell(bytes, std::string_view(value));
    } else if constexpr (std::is_same_v<Kind, Attribute::List>) {
      spell<Attribute>(bytes, value);
    }
  };
  std::visit(spell_contents, attribute.contents());
}

inline void spell(std::string& bytes, const Attributes& attributes) {
  spell(bytes, static_cast<int64_t>(attributes.items().size()));
  for (const auto& [name, value] : attributes.items()) {
    spell(bytes, std::string_view(name));
    spell(bytes, value);
  }
}

}  // namespace tulle::topi::graph

#include "tulle/base/data_type.h"

#include <ostream>

#include "tulle/base/error.h"

namespace tulle {

DataType DataType::parse(const std::string& name) {
  if (name == "int") return signed_int(32);
  if (name == "uint") return unsigned_int(32);
  if (name == "float") return floating(32);
  std::string choices;
  for (const DataType type :
       {boolean(), signed_int(8), signed_int(16), signed_int(32), signed_int(64), unsigned_int(8),
        unsigned_int(16), unsigned_int(32), unsigned_int(64), floating(16), bfloat16(),
        floating(32), floating(64), complex(64), complex(128)}) {
    if (type.name() == name) return type;
    choices += (choices.empty() ? "" : ", ") + type.name();
  }
  throw TypeError("dtype '", name, "' is not supported (valid: ", choices, ")");
}

std::string DataType::name() const {
  const std::string width = std::to_string(bits);
  std::string text;
  switch (code) {
    case Code::kBool: text = "bool"; break;
    case Code::kInt: text = "int" + width; break;
    case Code::kUInt: text = "uint" + width; break;
    case Code::kFloat: text = "float" + width; break;
    case Code::kBFloat: text = "bfloat" + width; break;
    case Code::kComplex: text = "complex" + width; break;
    case Code::kIndex: text = "index"; break;
  }
  return is_vector() ? text + "x" + std::to_string(lanes) : text;
}

std::ostream& operator<<(std::ostream& out, DataType type) { return out << type.name(); }

}  // namespace tulle

#include <array>
#include <charconv>
#include <string>

#include "tulle/sparse/files.h"

namespace tulle::sparse {
namespace {

template <typename Number>
void append(std::string& text, Number number, char ending) {
  std::array<char, 32> digits{};  // A double takes 24 at most.
  char* const end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  text.append(digits.data(), end).push_back(ending);
}

void append(std::string& text, std::complex<double> number, char ending) {
  append(text, number.real(), ' ');
  append(text, number.imag(), ending);
}

template <typename Value>
std::string lines(const int64_t* rows, const int64_t* columns, const Value* values, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) {
    append(text, rows[i] + 1, ' ');
    append(text, columns[i] + 1, values == nullptr ? '\n' : ' ');
    if (values != nullptr) append(text, values[i], '\n');
  }
  return text;
}

}  // namespace

std::string matrix_market_lines(const int64_t* rows, const int64_t* columns, const double* values,
                                size_t count) {
  return lines(rows, columns, values, count);
}

std::string matrix_market_lines(const int64_t* rows, const int64_t* columns, const int64_t* values,
                                size_t count) {
  return lines(rows, columns, values, count);
}

std::string matrix_market_lines(const int64_t* rows, const int64_t* columns,
                                const std::complex<double>* values, size_t count) {
  return lines(rows, columns, values, count);
}

}  // namespace tulle::sparse

#include "linalg/examples.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>

#include "linalg/options.h"
#include "tulle/base/error.h"
#include "tulle/runtime/tensor_view.h"
#include "tulle/sparse/files.h"

namespace tulle::linalg_test {
namespace {

using runtime::Device;
using runtime::NDArray;

/// The standard fixes the engine's numbers, but not those of its distributions.
double draw(std::mt19937_64& random, DataType type) {
  const double fraction = 1 + std::ldexp(static_cast<double>(random() >> 12), -52);
  const double size = std::ldexp(fraction, static_cast<int>(random() % 8) - 4);
  return rounded(random() % 2 == 0 ? size : -size, type);
}

/// Row i draws `length(i)` columns, of which some may repeat.
Example scattered(const std::string& name, int64_t rows, int64_t columns, DataType type,
                  int64_t (*length)(int64_t row)) {
  std::mt19937_64 random(rows * columns);
  Rows entries(rows);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < length(row); ++i) {
      const auto column = static_cast<int64_t>(random() % columns);
      entries[row][column] = draw(random, type);
    }
  }
  return compress(name, columns, entries);
}

std::vector<Example> generate(DataType type) {
  return {
      scattered("empty rows", 96, 96, type, [](int64_t row) { return row % 3 * (row % 11); }),
      scattered("one giant row", 40, 6000, type,
                [](int64_t row) { return row == 17 ? 9000 : row % 7; }),
      scattered("tall", 151, 37, type, [](int64_t row) { return 1 + row % 12; }),
      scattered("no entries", 6, 4, type, [](int64_t) { return int64_t{0}; }),
      banded(120, true, type),
  };
}

Example read(const std::string& path, DataType type) {
  const auto convert = [&](const auto& csr) {
    Values values;
    for (const auto value : csr.data) {
      if (std::imag(value) != 0) throw ValueError(path, " holds complex numbers");
      values.push_back(std::real(value));
    }
    return Example{std::filesystem::path(path).filename(),
                   csr.rows,
                   csr.columns,
                   {csr.indptr.begin(), csr.indptr.end()},
                   {csr.indices.begin(), csr.indices.end()},
                   values};
  };
  Example matrix = std::visit(convert, sparse::read_matrix(path).matrix);
  for (double& value : matrix.values) {
    if (!std::isfinite(rounded(value, type)))
      throw ValueError(path, " holds ", value, ", which is not a finite ", type);
    value = rounded(value, type);
  }
  return matrix;
}

template <typename Element, typename Source>
NDArray host_array(const std::vector<Source>& elements, const runtime::Shape& shape) {
  NDArray array = NDArray::empty(shape, runtime::data_type_of<Element>());
  std::copy(elements.begin(), elements.end(), array.data<Element>());
  return array;
}

NDArray index_array(const Indices& indices) {
  return host_array<int64_t>(indices, {static_cast<int64_t>(indices.size())});
}

template <typename Narrow, typename Element>
std::vector<Element> elements_of(const NDArray& array) {
  const NDArray host = array.copy(Device::cpu());
  if (host.dtype() == runtime::data_type_of<Narrow>())
    return {host.data<Narrow>(), host.data<Narrow>() + host.size()};
  if (host.dtype() == runtime::data_type_of<Element>())
    return {host.data<Element>(), host.data<Element>() + host.size()};
  throw TypeError("a result has the unexpected dtype ", host.dtype());
}

}  // namespace

Example compress(const std::string& name, int64_t columns, const Rows& rows) {
  Example matrix{name, static_cast<int64_t>(rows.size()), columns, {0}, {}, {}};
  for (const auto& row : rows) {
    for (const auto& [column, value] : row) {
      matrix.indices.push_back(column);
      matrix.values.push_back(value);
    }
    matrix.indptr.push_back(static_cast<int64_t>(matrix.indices.size()));
  }
  return matrix;
}

Example transpose(const Example& matrix) {
  Rows columns(matrix.columns);
  matrix.for_each([&](int64_t row, int64_t column, double value) { columns[column][row] = value; });
  return compress(matrix.name + ", transposed", matrix.rows, columns);
}

Example banded(int64_t size, bool is_symmetric, DataType type) {
  std::mt19937_64 random(size);
  Rows rows(size);
  for (int64_t row = 0; row < size; ++row) {
    for (int64_t column = std::max<int64_t>(row - 4, 0); column < row; ++column) {
      rows[row][column] = draw(random, type);
      rows[column][row] = is_symmetric ? rows[row][column] : draw(random, type);
    }
  }
  for (int64_t row = 0; row < size; ++row) {
    double diagonal = 1;
    for (const auto& entry : rows[row]) diagonal += std::abs(entry.second);
    rows[row][row] = rounded(diagonal, type);
  }
  return compress(is_symmetric ? "banded SPD" : "banded", size, rows);
}

const std::vector<Example>& examples(DataType type) {
  static std::map<int, std::vector<Example>> by_bits;
  std::vector<Example>& found = by_bits[type.bits];
  if (found.empty())
    found = options().path.empty() ? generate(type) : std::vector{read(options().path, type)};
  return found;
}

double rounded(double value, DataType type) {
  return type.bits == 32 ? static_cast<float>(value) : value;
}

Values random_values(int64_t count, DataType type, uint64_t seed) {
  std::mt19937_64 random(seed);
  Values values(count);
  for (double& value : values) value = draw(random, type);
  return values;
}

Device device() { return Device::parse(options().target); }

topi::SparseMatrix on_target(const Example& matrix, DataType type) {
  topi::MatrixOptions place;
  place.target = options().target;
  return topi::SparseMatrix::from_csr(matrix.rows, matrix.columns, to_device(matrix.values, type),
                                      index_array(matrix.indices), index_array(matrix.indptr),
                                      place);
}

NDArray to_device(const Values& values, DataType type) {
  return to_device(values, type, {static_cast<int64_t>(values.size())});
}

NDArray to_device(const Values& values, DataType type, const runtime::Shape& shape) {
  return (type.bits == 32 ? host_array<float>(values, shape) : host_array<double>(values, shape))
      .copy(device());
}

Values values_of(const NDArray& array) { return elements_of<float, double>(array); }
Indices indices_of(const NDArray& array) { return elements_of<int32_t, int64_t>(array); }

Example example_of(const topi::SparseMatrix& matrix) {
  return {"result",
          matrix.rows(),
          matrix.columns(),
          indices_of(matrix.pattern().indptr),
          indices_of(matrix.pattern().indices),
          values_of(matrix.data())};
}

}  // namespace tulle::linalg_test

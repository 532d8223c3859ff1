// What all formats share: finding one, its parameters, and the checks of a fold's operands.
#include "tulle/topi/layouts.h"

#include <algorithm>

#include "expect.h"
#include "formats/format.h"
#include "tulle/sparse/convert.h"

namespace tulle::topi {
namespace {

using formats::Format;
using runtime::NDArray;

/// The element of `all` that has this name. `what` starts the error.
template <typename Named>
const Named& find_named(const std::vector<Named>& all, const std::string& name,
                        const std::string& what) {
  std::string valid;
  for (const Named& candidate : all) {
    if (name == candidate.name) return candidate;
    valid += concat(valid.empty() ? "" : ", ", candidate.name);
  }
  throw ValueError(what, " '", name, "' (valid: ", valid.empty() ? "none" : valid, ")");
}

const Format& format_of(const Layout& layout) {
  return find_named(formats::all_formats(), layout.format, "there is no format");
}

}  // namespace

Inspection inspect(const sparse::Pattern& pattern, const Layout& layout) {
  return inspect_for(pattern, layout, {});
}

Inspection inspect_for(const sparse::Pattern& pattern, const Layout& layout,
                       const std::optional<NDArray>& data) {
  const Format& format = format_of(layout);
  Layout complete = layout;
  for (const auto& [name, value] : layout.parameters) {
    const formats::ParameterRange& range = find_named(
        format.parameters, name, concat("the format ", format.name, " has no parameter"));
    if (value < range.least || value > range.most) {
      throw ValueError("the parameter ", name, " of the format ", format.name, " is ", value,
                       " (valid: ", range.least, "..", range.most, ")");
    }
  }
  for (const formats::ParameterRange& range : format.parameters)
    complete.parameters.emplace(range.name, range.fallback);
  return data && format.fit != nullptr ? format.fit(pattern, complete, &*data)
                                       : format.inspect(pattern, complete);
}

NDArray arrange_values(const Inspection& inspection, const NDArray& data) {
  if (data.rank() != 1 || !data.is_compact() || data.device() != runtime::Device::cpu())
    throw ValueError("data must be a compact array of rank 1 on the CPU");
  if (!inspection.sources) return data;
  const NDArray& sources = *inspection.sources;
  const auto needed = [&](const auto* first) {
    return sources.size() == 0 ? 0 : *std::max_element(first, first + sources.size()) + int64_t{1};
  };
  const int64_t entries = sources.dtype().bits == 32 ? needed(sources.data<const int32_t>())
                                                     : needed(sources.data<const int64_t>());
  if (entries > data.size()) {
    throw ValueError("data has ", data.size(), " values, but the inspected pattern has at least ",
                     entries, " entries");
  }
  return sparse::gather(data, sources);
}

LaidOutMatrix declare(const Inspection& inspection, DataType dtype, const Expr& rows,
                      const Expr& columns) {
  LaidOutMatrix matrix{inspection.layout, to_index(rows), to_index(columns)};
  format_of(inspection.layout).declare(inspection, dtype, matrix);
  return matrix;
}

Tensor fold(const LaidOutMatrix& matrix, const Fold& fold, const Target& target,
            const Choices& choices) {
  if (fold.batch_axes < 0 || (fold.lag && fold.batch_axes != 1)) {
    throw ValueError(fold.name, ": batch_axes must be ", fold.lag ? "1 in a step" : "at least 0",
                     ", but is ", fold.batch_axes);
  }
  const formats::Folding folding{fold, matrix, target, choices};
  if (fold.dense_transposed || fold.result_transposed || !folding.is_vector())
    expect_rank(fold.name, "the dense operand", fold.dense, fold.batch_axes + 2);
  expect_equal(fold.name, "the number of the matrix's columns", matrix.columns,
               "the matching length of the dense operand", folding.depth());
  return format_of(matrix.layout).fold(folding);
}

Tensor product(const LaidOutMatrix& matrix, const Tensor& dense, bool transposed,
               const Target& target, const Choices& choices) {
  return fold(matrix, {dense, transposed, transposed}, target, choices);
}

DataType product_type(DataType matrix, DataType dense) {
  const DataType type = (constant(matrix, 1) * constant(dense, 1)).type();
  return !type.is_float() && type.bits < 32 ? DataType::signed_int(32) : type;
}

DataType sum_type(DataType matrix, DataType dense) {
  const DataType type = product_type(matrix, dense);
  return type.bits < 32 ? DataType::floating(32) : type;
}

}  // namespace tulle::topi

// An operand or a partial result of an expression, and the stages that make one of several.
#pragma once

#include "einsum/planner.h"
#include "kernels/arithmetic.h"
#include "structure/spgemm/selecting.h"
#include "structure/tensor/walk.h"
#include "tulle/topi/einsum.h"

namespace tulle::topi::notation {

/// Each entry of its tensor holds a dense block. Without a tensor, it is one such block.
struct Factor {
  tensor::SharedContents tensor;
  /// The index of each level.
  Indices sparse;
  Indices block;
  /// [entries, block...] or [block...]. Absent for a mask, and where the tensor's own values count.
  std::optional<graph::Value> values;
  bool is_mask = false;
  /// Whether it has become a dense block although no term fell there.
  bool is_void = false;

  const tensor::Tree& tree() const { return *tensor->tree; }
};

/// What all stages of an expression share.
struct Work {
  graph::Builder& graph;
  const Subscripts& subscripts;
  const Arithmetic& arithmetic;

  graph::Value values_of(const Factor& factor) const;
  /// With its levels in the order that their indices have in `loops`.
  Factor arranged(Factor factor, const Indices& loops) const;
  Factor chosen(Factor factor, const tensor::Choice& choice) const;
  /// The members are arranged for the loops. Only those that are sparse take part.
  static tensor::Walk walk_of(const std::vector<Factor>& members, const Stage& stage);
};

/// Replaces one axis by those of these lengths.
graph::Value split(const graph::Value& x, int axis, const runtime::Shape& lengths);

/// A stage of the graph. With `is_dense` its result has no tensor.
Factor record_stage(const Work& work, const Stage& stage, std::vector<Factor> members,
                    bool is_dense);

/// A product or a reduction of known values, which runs at once.
Factor run_stage(const Work& work, const Stage& stage, std::vector<Factor> members,
                 const std::optional<spgemm::Selection>& selection);

/// The terms of a walk as a pattern, and for each member that has values, which of them each reads.
struct Joint {
  tensor::SharedTree tree;
  std::vector<std::optional<SparseMatrix>> pickers;
};

/// `order` has the stage's loops in that of the joint's levels. A sparse member's values count as
/// [entries, those of its block that are loops..., the rest...]. It is kept while the members live.
Joint joint_of(const std::vector<Factor>& members, const Stage& stage, const Indices& order);

}  // namespace tulle::topi::notation

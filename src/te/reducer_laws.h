// What a schedule relies on when it combines the terms of a reduction in another way than one by
// one. The laws are tried on samples, since no prover knows why Welford's update obeys them.
#pragma once

#include <memory>

#include "ir/nodes.h"
#include "tulle/te/tensor.h"

namespace tulle::te {

enum class Law : uint8_t {
  kOrderIsFree,  ///< The terms may come in any order.
  kPartsMerge,   ///< The results of consecutive parts combine to that of the whole.
};

/// Throws ScheduleError, naming `primitive`, if the reducer of `op` breaks the law.
void require_law(const Operation& op, Law law, const char* primitive);

/// The combiner for the results of parts. Those may be empty, and some reducers give NaN for two
/// identities, as by 0 / 0. This one then passes over an identity.
std::shared_ptr<const ir::Combiner> merging(const std::shared_ptr<const ir::Combiner>& combiner);

}  // namespace tulle::te

#include "tulle/topi/recurrent.h"

#include "expect.h"
#include "ops/steps.h"
#include "shapes.h"

namespace tulle::topi {
namespace {

using Subscripts = const std::vector<Expr>&;
using Index = const Expr&;

constexpr int kGates = 4;

void expect_shape(const std::string& user, const char* role, const Shape& found,
                  const char* letters, const Shape& wanted) {
  if (!same_shape(found, wanted)) {
    throw ValueError(user, ": ", role, " must have shape ", letters, " = ", shape_text(wanted),
                     ", but has shape ", shape_text(found));
  }
}

/// The values of the gates of one cell.
struct Gates {
  Expr input;
  Expr forget;
  Expr cell;
  Expr output;
};

/// The forward steps, and what both directions make of them.
class Lstm {
 public:
  Lstm(std::string name, LstmOperands operands)
      : name_(std::move(name)),
        operands_(checked(std::move(operands))),
        samples_(operands_.x.shape()[0]),
        count_(operands_.x.shape()[1]),
        hidden_(shape_of(operands_.w_hh)[1]),
        steps_(count_, samples_, operands_.x.dtype(), operands_.w_hh) {
    expect_weight("w_hh", operands_.w_hh, "[4H, H]", hidden_);
    expect_weight("w_ih", operands_.w_ih, "[4H, D]", operands_.x.shape()[2]);
    expect("bias", operands_.bias, "[4H]", {kGates * hidden_});
    expect("h", operands_.h, "[N, H]", {samples_, hidden_});
    expect("c", operands_.c, "[N, H]", {samples_, hidden_});
    run_forward();
  }

  LstmResults results() const {
    const auto y = [&](Subscripts at) { return steps_.at(h_, step_at(at[1]), at[0], at[2]); };
    return {compute({samples_, count_, hidden_}, y, name_ + ".y"), last_row(h_, ".last_h"),
            last_row(c_, ".last_c")};
  }

  LstmGradients gradients(const LstmResultGradients& given) const {
    expect("dy", given.y, "[N, T, H]", {samples_, count_, hidden_});
    expect("dh", given.h, "[N, H]", {samples_, hidden_});
    expect("dc", given.c, "[N, H]", {samples_, hidden_});
    const std::vector<Tensor> back = run_backward(given);
    const Tensor sums = steps_.table(
        kGates * hidden_,
        [&](Index t, Index n, Index j) { return steps_.at(back[0], mirrored(t), n, j); },
        name_ + ".all_dsums");
    const Tensor earlier = steps_.table(
        hidden_, [&](Index t, Index n, Index j) { return steps_.at(h_, t - 1, n, j); },
        name_ + ".earlier_h");
    const Tensor inputs = steps_.table_product(operands_.w_ih, true, sums);
    const auto dx = [&](Subscripts at) {
      return steps_.in_table(inputs, step_at(at[1]), at[0], at[2]);
    };
    return {compute(operands_.x.shape(), dx, name_ + ".dx"),
            steps_.outer_products(operands_.w_ih, sums, inputs_, name_ + ".dw_ih"),
            steps_.outer_products(operands_.w_hh, sums, earlier, name_ + ".dw_hh"),
            steps_.totals(sums, name_ + ".dbias"),
            last_row(back[1], ".first_dh"),
            last_row(back[2], ".first_dc")};
  }

 private:
  LstmOperands checked(LstmOperands operands) const {
    expect_rank(name_, "x", operands.x, 3);
    if (const auto* dense = std::get_if<Tensor>(&operands.w_hh))
      expect_rank(name_, "w_hh", *dense, 2);
    const DataType type = operands.x.dtype();
    if (!type.is_float() || type != working_type(type))
      throw TypeError(name_, ": x must be float32 or float64, but is ", type);
    return operands;
  }

  void expect(const char* role, const std::optional<Tensor>& tensor, const char* letters,
              const Shape& shape) const {
    if (!tensor) return;
    expect_shape(name_, role, tensor->shape(), letters, shape);
    if (tensor->dtype() != operands_.x.dtype())
      throw TypeError(name_, ": ", role, " is ", tensor->dtype(), ", but x is ",
                      operands_.x.dtype());
  }

  void expect_weight(const char* role, const Weight& weight, const char* letters,
                     const Expr& columns) const {
    const Shape shape = {kGates * hidden_, columns};
    if (const auto* dense = std::get_if<Tensor>(&weight))
      return expect(role, *dense, letters, shape);
    expect_shape(name_, role, shape_of(weight), letters, shape);
  }

  /// The position along x that a step reads, and back.
  Expr position_of(Index t) const { return operands_.reverse ? count_ - t : t - 1; }
  Expr step_at(Index position) const {
    return operands_.reverse ? count_ - position : position + 1;
  }
  /// The forward step that a backward one undoes, and back.
  Expr mirrored(Index t) const { return count_ + 1 - t; }

  Gates gates(const Tensor& sums, Index t, Index n, Index j) const {
    const auto gate = [&](const char* function, int number) {
      return math(function, {steps_.at(sums, t, n, number * hidden_ + j)});
    };
    return {gate("sigmoid", 0), gate("sigmoid", 1), gate("tanh", 2), gate("sigmoid", 3)};
  }

  Tensor last_row(const Tensor& history, const char* suffix) const {
    const auto element = [&](Subscripts at) { return steps_.at(history, count_, at[0], at[1]); };
    return compute({samples_, hidden_}, element, name_ + suffix);
  }

  /// A scan of the sums of the gates, of h and of c, or of their gradients.
  std::vector<Tensor> run(const std::string& name, const std::vector<Tensor>& updates,
                          const Tensor& h_state, const Tensor& c_state,
                          const std::optional<Tensor>& h, const std::optional<Tensor>& c) const {
    return scan(
        {steps_.initial(kGates * hidden_, {}, name + ".sums0"),
         steps_.initial(hidden_, h, name + ".h0"), steps_.initial(hidden_, c, name + ".c0")},
        updates, {steps_.state(kGates * hidden_, name + ".sums"), h_state, c_state}, name);
  }

  void run_forward() {
    inputs_ = steps_.table(
        operands_.x.shape()[2],
        [&](Index t, Index n, Index k) { return operands_.x(n, position_of(t), k); }, name_ + ".x");
    const Tensor projected = steps_.table_product(operands_.w_ih, false, inputs_);
    const Tensor h = steps_.state(hidden_, name_ + ".h");
    const Tensor c = steps_.state(hidden_, name_ + ".c");
    const Tensor sums = steps_.step_product(
        operands_.w_hh, false, h, 1,
        [&](Index t, Index n, Index j) {
          const Expr input = steps_.in_table(projected, t, n, j);
          return operands_.bias ? input + (*operands_.bias)(j) : input;
        },
        name_ + ".gates");
    const auto cell = [&](Index t, Index n, Index j) {
      const Gates gate = gates(sums, t, n, j);
      const Expr memory = gate.forget * steps_.at(c, t - 1, n, j) + gate.input * gate.cell;
      return Shape{gate.output * math("tanh", {memory}), memory};
    };
    const std::vector<Tensor> next = steps_.histories(hidden_, cell, name_ + ".cell");
    const std::vector<Tensor> all =
        run(name_ + ".steps", {sums, next[0], next[1]}, h, c, operands_.h, operands_.c);
    std::tie(sums_, h_, c_) = std::tie(all[0], all[1], all[2]);
  }

  /// Row s has the gradients of the sums of step mirrored(s), and of the state before that step.
  std::vector<Tensor> run_backward(const LstmResultGradients& given) const {
    const Tensor dh = steps_.state(hidden_, name_ + ".dh");
    const Tensor dc = steps_.state(hidden_, name_ + ".dc");
    const auto cell = [&](Index s, Index n, Index j) {
      const Expr t = mirrored(s);
      const auto [input, forget, candidate, output] = gates(sums_, t, n, j);
      const Expr shown = math("tanh", {steps_.at(c_, t, n, j)});
      Expr of_h = steps_.at(dh, s - 1, n, j);
      if (given.y) of_h = of_h + (*given.y)(n, position_of(t), j);
      const Expr of_c = steps_.at(dc, s - 1, n, j) + of_h * output * (1 - shown * shown);
      return Shape{of_c * candidate * input * (1 - input),
                   of_c * steps_.at(c_, t - 1, n, j) * forget * (1 - forget),
                   of_c * input * (1 - candidate * candidate), of_h * shown * output * (1 - output),
                   of_c * forget};
    };
    const std::vector<Tensor> parts = steps_.histories(hidden_, cell, name_ + ".dcell");
    const auto joined = [&](Index s, Index n, Index j) {
      const auto part = [&](int gate) { return steps_.at(parts[gate], s, n, j - gate * hidden_); };
      Expr value = part(kGates - 1);
      for (int gate = kGates - 2; gate >= 0; --gate)
        value = select(j < (gate + 1) * hidden_, part(gate), value);
      return Shape{value};
    };
    const Tensor sums = steps_.histories(kGates * hidden_, joined, name_ + ".dgates")[0];
    const Tensor earlier =
        steps_.step_product(operands_.w_hh, true, sums, 0, {}, name_ + ".earlier_dh");
    return run(name_ + ".back", {sums, earlier, parts[kGates]}, dh, dc, given.h, given.c);
  }

  std::string name_;
  LstmOperands operands_;
  Expr samples_;
  Expr count_;
  Expr hidden_;
  Steps steps_;
  /// The table of x.
  Tensor inputs_;
  /// Histories.
  Tensor sums_;
  Tensor h_;
  Tensor c_;
};

}  // namespace

LstmResults lstm(const LstmOperands& operands) { return Lstm("lstm", operands).results(); }

LstmGradients lstm_backward(const LstmOperands& operands, const LstmResultGradients& gradients) {
  return Lstm("lstm_backward", operands).gradients(gradients);
}

}  // namespace tulle::topi

#include "runtime/module/description.h"

#include "runtime/arrays/layout.h"
#include "runtime/module/byte_stream.h"

namespace tulle::runtime {
namespace {

using Op = plan::Expr::Op;

/// Of steps and expressions inside one another; it bounds the stack of all that walks them.
constexpr int kMaxDepth = 4096;
constexpr int32_t kMaxSlots = 1 << 20;

bool is_valid(DataType type) {
  if (type.lanes == 0 || type.code > DataType::Code::kComplex) return false;
  if (type.is_index()) return type.bits == 64;
  return from_dl_type(to_dl_type(type.element())) == type.element();
}

size_t arity_of(Op op) { return op <= Op::kSlot ? 0 : op == Op::kSelect ? 3 : 2; }

/// Spells each record once, for a ByteWriter and a ByteReader, and checks it in both directions.
template <typename Stream>
class Codec {
  template <typename T>
  using Field = typename Stream::template Field<T>;

 public:
  Codec(Stream& stream, Field<Program> program) : stream_(stream), program_(program) {}

  void run() {
    bool has_cuda = program_.cuda.has_value();
    fields(program_.target, has_cuda);
    if constexpr (Stream::kReads) {
      if (has_cuda) program_.cuda.emplace();
    }
    program_.cuda ? field(*program_.cuda) : field(program_.cpu);
    field(program_.functions);
  }

 private:
  static void require(bool condition, const char* what) { Stream::require(condition, what); }

  template <typename... Values>
  void fields(Values&... values) {
    (field(values), ...);
  }

  template <typename Value>
  void field(Value& value) {
    using Plain = std::remove_const_t<Value>;
    if constexpr (std::is_same_v<Plain, bool>) {
      uint8_t byte = value;
      stream_.number(byte);
      require(byte <= 1, "a flag that is neither 0 nor 1");
      if constexpr (Stream::kReads) value = byte;
    } else if constexpr (std::is_integral_v<Plain> || std::is_enum_v<Plain>) {
      stream_.number(value);
    } else {
      record(value);
    }
  }

  template <typename Element>
  void record(const std::vector<Element>& list) {
    stream_.number(static_cast<uint32_t>(list.size()));
    for (const Element& element : list) field(element);
  }

  template <typename Element>
  void record(std::vector<Element>& list) {
    uint32_t count = 0;
    field(count);
    // Growing as elements arrive keeps a false count from allocating anything.
    while (list.size() < count) field(list.emplace_back());
  }

  template <typename... Choices>
  void record(const std::variant<Choices...>& choice) {
    stream_.number(static_cast<uint8_t>(choice.index()));
    std::visit([this](const auto& chosen) { this->field(chosen); }, choice);
  }

  template <typename... Choices>
  void record(std::variant<Choices...>& choice) {
    uint8_t tag = 0;
    field(tag);
    require(tag < sizeof...(Choices), "an unknown kind of step or argument");
    int index = 0;
    ((index++ == tag ? field(choice.template emplace<Choices>()) : void()), ...);
  }

  void record(Field<std::string> text) { stream_.text(text); }

  void record(Field<DataType> type) {
    fields(type.code, type.bits, type.lanes);
    require(is_valid(type), "an unknown data type");
  }

  void record(Field<CpuCode> code) {
    fields(code.triple, code.features, code.symbols, code.object);
  }

  void record(Field<CudaCode> code) { fields(code.arch, code.cubin, code.ptx, code.kernels); }

  void record(Field<CudaKernel> kernel) {
    fields(kernel.name, kernel.slots, kernel.shared_bytes, kernel.checks);
    require(kernel.shared_bytes >= 0, "a negative size of shared memory");
  }

  void record(Field<plan::Function> function) {
    function_ = &function;
    fields(function.name, function.slot_count);
    require(function.slot_count > plan::kThreadCountSlot && function.slot_count <= kMaxSlots,
            "too few or too many slots");
    fields(function.messages, function.parameters, function.bindings, function.steps);
    for (const plan::Parameter& parameter : function.parameters) {
      for (const int32_t other : parameter.in_place) {
        require_below(other, function.parameters.size(), "an unknown parameter");
      }
    }
  }

  void record(Field<plan::Message> message) { field(message.pieces); }
  void record(Field<plan::Expected> expected) { fields(expected.value, expected.text); }

  void record(Field<plan::Parameter> parameter) {
    fields(parameter.name, parameter.kind, parameter.dtype, parameter.slot, parameter.shape,
           parameter.strides, parameter.alignment, parameter.in_place);
    require(parameter.kind <= plan::Parameter::Kind::kOutput, "an unknown kind of parameter");
    require_axes(parameter.shape.size(), parameter.strides.size());
    require_target(parameter.slot);
    require_slot(
        static_cast<int64_t>(parameter.slot + parameter.shape.size() + parameter.strides.size()));
  }

  void record(Field<plan::Expr> expr) {
    descend();
    field(expr.op);
    require(expr.op <= Op::kSelect, "an unknown operation");
    if (arity_of(expr.op) == 0) field(expr.value);
    if (expr.op == Op::kSlot) require_slot(expr.value);
    if constexpr (Stream::kReads) expr.args.resize(arity_of(expr.op));
    for (auto& operand : expr.args) record(operand);
    --depth_;
  }

  void record(Field<plan::Step> step) {
    descend();
    record(step.action);
    --depth_;
  }

  void record(Field<plan::Assign> step) {
    fields(step.slot, step.value);
    require_target(step.slot);
  }

  void record(Field<plan::Require> step) {
    fields(step.condition, step.message, step.values);
    require_below(step.message, function_->messages.size(), "an unknown message");
    require(function_->messages[step.message].pieces.size() <= step.values.size() + 1,
            "a message with more holes than values");
  }

  void record(Field<plan::Allocate> step) {
    fields(step.name, step.slot, step.dtype, step.shape, step.body);
    require_target(step.slot);
  }

  void record(Field<plan::Loop> step) {
    fields(step.slot, step.begin, step.end, step.body);
    require_target(step.slot);
  }

  void record(Field<plan::Branch> step) {
    fields(step.condition, step.then_steps, step.else_steps);
  }

  void record(Field<plan::ReadBack> step) {
    fields(step.slot, step.array);
    require_target(step.slot);
    require_slot(step.array);
  }

  void record(Field<plan::Launch> step) {
    fields(step.kernel, step.begin, step.end, step.work);
    require_below(step.kernel, program_.cpu.symbols.size(), "an unknown CPU kernel");
  }

  void record(Field<plan::LaunchGrid> step) {
    field(step.kernel);
    for (auto& length : step.grid) field(length);
    for (auto& length : step.block) field(length);
    const std::optional<CudaCode>& code = program_.cuda;
    if (!code) return require(false, "a GPU launch without GPU code");
    require_below(step.kernel, code->kernels.size(), "an unknown GPU kernel");
    for (const plan::Slot slot : code->kernels[step.kernel].slots) require_slot(slot);
  }

  void record(Field<plan::CallExtern> step) { fields(step.name, step.arguments); }

  void record(Field<plan::ArrayArgument> array) {
    fields(array.data, array.dtype, array.shape, array.strides, array.writable);
    require_slot(array.data);
    require_axes(array.shape.size(), array.strides.size());
  }

  void record(Field<plan::ScalarArgument> scalar) {
    fields(scalar.slot, scalar.dtype);
    require_slot(scalar.slot);
  }

  void descend() { require(++depth_ <= kMaxDepth, "steps or expressions nested too deeply"); }

  static void require_below(int64_t number, size_t count, const char* what) {
    require(static_cast<uint64_t>(number) < count, what);
  }

  static void require_axes(size_t rank, size_t strides) {
    require(rank <= kMaxRank && (strides == 0 || strides == rank), "an array with invalid axes");
  }

  void require_slot(int64_t slot) const {
    require_below(slot, function_->slot_count, "a slot outside the frame");
  }

  /// For a slot that is written.
  void require_target(plan::Slot slot) const {
    require_slot(slot);
    require(slot != plan::kThreadCountSlot, "a write to the thread count");
  }

  Stream& stream_;
  Field<Program> program_;
  const plan::Function* function_ = nullptr;
  int depth_ = 0;
};

void write_constants(ByteWriter& writer, const Constants& constants) {
  writer.number(static_cast<uint32_t>(constants.size()));
  for (const auto& constant : constants) {
    const NDArray& array = constant->host();
    for (const int64_t length : array.shape()) writer.number(length);
    const auto bytes = static_cast<size_t>(array.size() * array.dtype().bytes());
    writer.span({array.data<char>(), bytes}, kConstantAlignment);
  }
}

NDArray read_constant(ByteReader& reader, const plan::Parameter& parameter,
                      const std::shared_ptr<void>& owner) {
  ByteReader::require(
      parameter.kind == plan::Parameter::Kind::kInput && !parameter.dtype.is_vector(),
      "a constant that is no input array");
  Shape shape(parameter.shape.size());
  for (int64_t& length : shape) reader.number(length);
  const std::string_view bytes = reader.span(kConstantAlignment);

  DLTensor tensor{};
  tensor.data = const_cast<char*>(bytes.data());
  tensor.device = to_dl_device(Device::cpu());
  tensor.ndim = static_cast<int>(shape.size());
  tensor.dtype = to_dl_type(parameter.dtype);
  tensor.shape = shape.data();
  ByteReader::require(checked_size(shape.data(), tensor.ndim, parameter.dtype.bytes()) ==
                          static_cast<int64_t>(bytes.size()),
                      "a constant whose size does not match its shape");
  return NDArray::borrow(tensor, owner, Access::kReadOnly);
}

Constants read_constants(ByteReader& reader, const std::vector<plan::Parameter>& parameters,
                         const std::shared_ptr<void>& owner) {
  uint32_t count = 0;
  reader.number(count);
  ByteReader::require(count <= parameters.size(), "more constants than parameters");
  Constants constants;
  for (size_t i = parameters.size() - count; i < parameters.size(); ++i) {
    constants.push_back(std::make_shared<Constant>(read_constant(reader, parameters[i], owner)));
  }
  return constants;
}

}  // namespace

void write_description(const Program& program, std::string& bytes) {
  ByteWriter writer(bytes);
  Codec<ByteWriter>(writer, program).run();
  for (const Constants& constants : program.constants) write_constants(writer, constants);
}

Program read_description(std::string_view bytes, const std::shared_ptr<void>& owner) {
  Program program;
  ByteReader reader(bytes);
  Codec<ByteReader>(reader, program).run();
  for (const plan::Function& function : program.functions) {
    program.constants.push_back(read_constants(reader, function.parameters, owner));
  }
  ByteReader::require(reader.at_end(), "bytes after its end");
  return program;
}

}  // namespace tulle::runtime

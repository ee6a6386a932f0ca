#include "backends/cuda/loops/loop.h"

#include <tuple>

#include "backends/cuda/writer.h"

namespace alnico::cuda {

using enum Loop::Register::Kind;

bool Access::coincides(const Access& other) const {
  return operand.buffer == other.operand.buffer && strides == other.strides &&
         operand.layout.offset == other.operand.layout.offset &&
         operand.layout.dtype == other.operand.layout.dtype;
}

int Loop::row_rank() const {
  int rank = shape.size();
  for (int64_t span = 1; span < columns;) span *= shape[--rank];
  return rank;
}

bool Loop::has(Register::Kind kind) const {
  return std::ranges::count(registers, kind, &Register::kind) > 0;
}

bool Loop::is_like(const Loop& other) const {
  const auto of_access = [](const Access& a) { return std::tie(a.strides, a.operand.layout); };
  const auto of_register = [&](const Register& r) {
    return std::tuple_cat(std::tie(r.kind, r.dtype, r.bits, r.operands, r.code),
                          of_access(r.access));
  };
  const auto of_store = [&](const Store& s) {
    return std::tuple_cat(std::tie(s.source), of_access(s.access));
  };
  return shape == other.shape && columns == other.columns &&
         std::ranges::equal(registers, other.registers, {}, of_register, of_register) &&
         std::ranges::equal(stores, other.stores, {}, of_store, of_store);
}

std::vector<const Access*> Loop::accesses() const {
  std::vector<const Access*> all;
  for (const Register& r : registers) {
    if (r.has_access()) all.push_back(&r.access);
  }
  for (const Store& s : stores) all.push_back(&s.access);
  return all;
}

void Loop::for_each_access(FunctionRef<void(Access&)> visit) {
  for (Register& r : registers) {
    if (r.has_access()) visit(r.access);
  }
  for (Store& s : stores) visit(s.access);
}

int Loop::add(Register added) {
  const auto same = std::ranges::find_if(registers, [&](const Register& r) {
    return r.kind == added.kind && r.dtype == added.dtype && r.operands == added.operands &&
           r.bits == added.bits && r.code == added.code && r.access.coincides(added.access);
  });
  const int index = same - registers.begin();
  if (same == registers.end()) registers.push_back(std::move(added));
  return index;
}

int Loop::load(const Operand& x) {
  return add({.kind = Register::Kind::load,
              .dtype = x.layout.dtype,
              .access = {x, x.layout.broadcast_to(shape).strides}});
}

int Loop::position(int axis) {
  Shape strides(shape.size(), 0);
  strides[axis] = 1;
  const Operand nowhere = {{DType::int64, shape, strides}};
  return add(
      {.kind = Register::Kind::position, .dtype = DType::int64, .access = {nowhere, strides}});
}

int Loop::immediate(DType dtype, int64_t bits) {
  return add({.kind = Register::Kind::immediate, .dtype = dtype, .bits = bits});
}

int Loop::compute(DType dtype, std::string code, SmallVector<int, 3> operands) {
  return add({Register::Kind::compute, dtype, std::move(code), std::move(operands)});
}

void Loop::store(int source, const Operand& target) {
  stores.push_back({source, {target, target.layout.broadcast_to(shape).strides}});
}

void Loop::arrange(const Shape& order) {
  shape = select(shape, order);
  std::vector<Shape> strides;
  for_each_access(
      [&](Access& access) { strides.push_back(select(std::exchange(access.strides, {}), order)); });
  // Rows are never merged with columns.
  const int cut = row_rank();
  const Shape whole = std::exchange(shape, {});
  for (const Shape& axes : {axis_range(0, cut), axis_range(cut, whole.size())}) {
    const Walk walk(whole, axes, strides);
    if (walk.size() == 1) continue;
    shape.append(walk.lengths);
    auto merged = walk.strides.begin();
    for_each_access([&](Access& access) { access.strides.append(*merged++); });
  }
}

void Loop::refine(const Shape& spans) {
  Shape lengths, source_axes, factors;
  int axis = shape.size() - 1;
  int64_t within_axis = 1, previous = 1;  // The spans of the axes inside `axis`, and of the cut.
  for (int64_t span : spans) {
    lengths.insert(0, span / previous);
    source_axes.insert(0, axis);
    factors.insert(0, previous / within_axis);
    previous = span;
    if (span == within_axis * shape[axis]) within_axis *= shape[axis--];
  }
  for_each_access([&](Access& access) {
    access.strides = select(access.strides, source_axes);
    for (int i = 0; i < factors.size(); ++i) access.strides[i] *= factors[i];
  });
  shape = lengths;
}

void Loop::repeat(int64_t count) {
  shape.push_back(count);
  for_each_access([](Access& access) { access.strides.push_back(0); });
}

void Loop::drop_unused_registers() {
  std::vector<bool> is_used(registers.size());
  for (const Store& s : stores) is_used[s.source] = true;
  for (size_t i = registers.size(); i-- > 0;) {
    for (int operand : registers[i].operands) is_used[operand] = is_used[operand] || is_used[i];
  }
  std::vector<int> renumbered(registers.size());
  std::vector<Register> kept;
  for (size_t i = 0; i < registers.size(); ++i) {
    if (!is_used[i]) continue;
    renumbered[i] = kept.size();
    for (int& operand : kept.emplace_back(std::move(registers[i])).operands)
      operand = renumbered[operand];
  }
  registers = std::move(kept);
  for (Store& s : stores) s.source = renumbered[s.source];
}

Step loop_step(Loop loop) {
  Step step;
  for (const Loop::Register& r : loop.registers) {
    if (r.reads_memory()) step.inputs.push_back(r.access.operand);
  }
  for (const Loop::Store& s : loop.stores) step.outputs.push_back(s.access.operand);
  step.work = std::make_shared<Loop>(std::move(loop));
  return step;
}

Step map_step(Loop loop, int result, const Operand& target) {
  loop.store(result, target);
  loop.arrange(target.layout.memory_order());
  return loop_step(std::move(loop));
}

Loop current_loop(const Step& step) {
  Loop loop = step.work_as<Loop>();
  auto input = step.inputs.begin(), output = step.outputs.begin();
  for (Loop::Register& r : loop.registers) {
    if (r.reads_memory()) r.access.operand = *input++;
  }
  for (Loop::Store& s : loop.stores) s.access.operand = *output++;
  return loop;
}

}  // namespace alnico::cuda

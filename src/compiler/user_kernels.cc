#include "compiler/user_kernels.h"

#include "codegen/cuda/prepare.h"
#include "compiler/compiler.h"
#include "graph/analysis.h"
#include "graph/rebuild.h"
#include "lower/user_kernels.h"
#include "triton/compile.h"

namespace treadle {
namespace {

void set_attribute(op::CustomCall& call, const std::string& name, decltype(CallAttribute::value) value) {
  std::erase_if(call.attributes, [&](const CallAttribute& attribute) { return attribute.name == name; });
  call.attributes.insert(std::ranges::lower_bound(call.attributes, name, {}, &CallAttribute::name),
                         {name, std::move(value)});
}

void set_flag(op::CustomCall& call, const std::string& name) {
  set_attribute(call, name, Tensor::scalar_bits(ElementType::Bool, 1));
}

// The strings in the dictionary "libraries", in the order of their keys.
std::vector<std::string_view> libraries_of(const op::CustomCall& call, const UserKernel& kernel) {
  std::vector<std::string_view> libraries;
  const auto found = std::ranges::find(call.attributes, "libraries", &CallAttribute::name);
  if (found == call.attributes.end()) return libraries;
  const auto* entries = std::get_if<CallAttributes>(&found->value);
  if (!entries) kernel.fail(ErrorKind::InvalidInput, "its libraries must be a dictionary");
  for (const auto& [name, value] : *entries) {
    const auto* bytes = std::get_if<std::string>(&value);
    if (!bytes) kernel.fail(ErrorKind::InvalidInput, fmt::format("its library '{}' must be a string", name));
    libraries.emplace_back(*bytes);
  }
  return libraries;
}

// The source of a kernel in LLVM IR is replaced by what the code generators take.
KernelNeeds verify(const UserKernel& kernel, op::CustomCall& call, const kernel::Machine& machine) {
  if (kernel.kind == UserKernel::Kind::Triton) return triton::compile(kernel, machine, false).needs;
  cuda::Prepared prepared = cuda::prepare(kernel, libraries_of(call, kernel), machine);
  set_attribute(call, "source", std::move(prepared.bitcode));
  set_attribute(call, "libraries", CallAttributes());
  set_attribute(call, "thread_cycles", Tensor::scalar_bits(ElementType::S64, prepared.thread_cycles));
  return std::move(prepared.needs);
}

void add_result(op::CustomCall& call, const TensorType& type, int64_t alias) {
  call.declared_results.push_back(type);
  call.results.push_back(type);
  call.result_aliases.push_back(alias);
}

void report_faults(Builder& builder, const UserKernel& kernel, const KernelNeeds& needs, Value record) {
  Tensor sizes({ElementType::S64, {std::ssize(kernel.parameters)}});
  for (int64_t i = 0; i < std::ssize(kernel.parameters); ++i) sizes.set_bits(i, kernel.parameters[i].bytes());
  const CallAttributes attributes{
      {"faults", fmt::to_string(fmt::join(needs.faults, "\n"))},
      {"has_threads", Tensor::scalar_bits(ElementType::Bool, kernel.kind == UserKernel::Kind::Cuda)},
      {"name", std::string(kernel.name)},
      {"sizes", sizes}};
  builder.add(op::CustomCall{kKernelFaultTarget, attributes, {record.type()}, {}, {}, {}, true}, {record}, {});
}

Values prepare(Builder& builder, const Node& node, Values operands, const kernel::Machine& machine,
               bool checks_bounds) {
  op::CustomCall call = *node.as<op::CustomCall>();
  UserKernel kernel = user_kernel_of(node);
  kernel.checks_bounds = checks_bounds;
  const KernelNeeds needs = verify(kernel, call, machine);

  if (checks_bounds) set_flag(call, "checks_bounds");
  for (int64_t i = 0; i < std::ssize(operands); ++i)
    if (needs.writes[i] && std::ranges::count(call.result_aliases, i) == 0) add_result(call, operands[i].type(), i);
  const size_t record = call.results.size();
  if (!needs.faults.empty()) {
    const TensorType type{ElementType::S64, {sizeof(KernelFault) / sizeof(int64_t)}};
    set_flag(call, "has_fault_record");
    add_result(call, type, std::ssize(operands));
    call.declared_operands.push_back(type);
    operands.push_back(builder.splat(type, 0));
  }
  if (needs.workspace_bytes > 0) {
    set_flag(call, "has_workspace");
    add_result(call, {ElementType::U8, {needs.workspace_bytes}}, -1);
  }
  Values results = builder.add(std::move(call), std::move(operands), {});
  if (!needs.faults.empty()) report_faults(builder, kernel, needs, results[record]);
  results.resize(node.types.size());
  return results;
}

// The interpreter cannot read a kernel's code. It calls the kernel as it would any handler, compiled alone for the CPU
// with strict arithmetic and with its accesses checked.
BoundCall bind_for_interpreter(const CallSite& site) {
  Dims aliases;
  const Tensor& listed = *site.attribute<Tensor>("aliases");
  for (int64_t i = 0; i < listed.type().size(); ++i) aliases.push_back(listed.integer(i));
  const op::CustomCall call{site.target, site.attributes, site.operands, site.results, site.results, aliases, true};
  const Region alone = make_region(site.location, site.operands, [&](Builder& builder, const Values& operands) {
    return builder.add(call, operands, {});
  });
  const std::shared_ptr<const Executable> executable =
      compile(Module{site.target, alone, std::vector<bool>(site.operands.size())},
              Settings{.strict = true, .check_kernels = true});
  return
      [executable, &site](std::span<void* const> operands, std::span<void* const> results, const CallContext& context) {
        std::vector<Tensor> arguments(site.operands.begin(), site.operands.end());
        std::vector<void*> copies;  // An aliased operand shares its result's memory, which `run` does not allow.
        for (size_t i = 0; i < arguments.size(); ++i) {
          std::copy_n(static_cast<const std::byte*>(operands[i]), site.operands[i].bytes(), arguments[i].data());
          copies.push_back(arguments[i].data());
        }
        executable->run(copies, results, context);
      };
}

[[maybe_unused]] const bool kIsRegistered = [] {
  for (const std::string_view target : UserKernel::kTargets)
    register_call_handler(std::string(target), bind_for_interpreter);
  return true;
}();

}  // namespace

Region prepare_user_kernels(const Region& graph, const kernel::Machine& machine, bool checks_bounds) {
  if (!has_node(*graph, &is_user_kernel)) return graph;
  return rebuild(*graph,
                 [&](Builder& builder, const Node& node, const Values& operands,
                     const std::vector<Region>& /*regions*/) -> std::optional<Values> {
                   if (!is_user_kernel(node)) return std::nullopt;
                   return prepare(builder, node, operands, machine, checks_bounds);
                 });
}

}  // namespace treadle

#include "runtime/ffi/handlers.h"

#include <list>
#include <utility>

#include "runtime/ffi/api.h"
#include "runtime/memory.h"

namespace treadle::ffi {
namespace {

// Types narrower than a byte are missing: XLA packs their elements, and we do not.
int32_t element_code(ElementType element, const CallSite& site) {
  using enum ElementType;
  // clang-format off
  static constexpr std::pair<ElementType, int32_t> kCodes[] = {
      {Bool, 1}, {S8, 2}, {S16, 3}, {S32, 4}, {S64, 5}, {U8, 6}, {U16, 7}, {U32, 8}, {U64, 9},
      {F16, 10}, {F32, 11}, {F64, 12}, {C64, 15}, {BF16, 16}, {Token, 17}, {C128, 18},
      {F8E5M2, 19}, {F8E4M3FN, 20}, {F8E4M3B11FNUZ, 23}, {F8E5M2FNUZ, 24}, {F8E4M3FNUZ, 25},
      {F8E4M3, 28}, {F8E3M4, 29}, {F8E8M0FNU, 33},
  };
  // clang-format on
  for (const auto& [type, code] : kCodes) {
    if (type == element) return code;
  }
  throw Unsupported(site.location, "custom call '{}': FFI handlers cannot be passed {}; convert it to an 8-bit type",
                    site.target, element);
}

// A dictionary of attributes as handlers read it. It points into the site.
class Dictionary {
 public:
  Dictionary(const CallAttributes& attributes, const CallSite& site) {
    for (const CallAttribute& attribute : attributes) {
      names_.push_back(&strings_.emplace_back(Bytes{attribute.name.data(), attribute.name.size()}));
      std::visit([&](const auto& value) { add(value, site); }, attribute.value);
    }
    view_ = {.size = std::ssize(kinds_), .kinds = kinds_.data(), .names = names_.data(), .values = values_.data()};
  }
  Dictionary(const Dictionary&) = delete;

  const Attributes& view() const { return view_; }

 private:
  void add(AttributeKind kind, const void* value) {
    kinds_.push_back(kind);
    values_.push_back(value);
  }

  void add(const Tensor& tensor, const CallSite& site) {
    const int32_t code = element_code(tensor.type().element, site);
    if (tensor.type().rank() == 0) {
      add(AttributeKind::Scalar, &scalars_.emplace_back(ScalarAttribute{code, tensor.data()}));
    } else {
      const auto size = static_cast<size_t>(tensor.type().size());
      add(AttributeKind::Array, &arrays_.emplace_back(ArrayAttribute{code, size, tensor.data()}));
    }
  }

  void add(const std::string& text, const CallSite&) {
    add(AttributeKind::String, &strings_.emplace_back(Bytes{text.data(), text.size()}));
  }

  void add(const CallAttributes& nested, const CallSite& site) {
    add(AttributeKind::Dictionary, &dictionaries_.emplace_back(nested, site).view());
  }

  std::list<Bytes> strings_;
  std::list<ScalarAttribute> scalars_;
  std::list<ArrayAttribute> arrays_;
  std::list<Dictionary> dictionaries_;
  std::vector<AttributeKind> kinds_;
  std::vector<const Bytes*> names_;
  std::vector<const void*> values_;
  Attributes view_;
};

class ForeignCall {
 public:
  ForeignCall(Bundle bundle, const CallSite& site) : bundle_(bundle), site_(site), attributes_(site.attributes, site) {
    for (const std::vector<TensorType>* types : {&site.operands, &site.results}) {
      for (const TensorType& type : *types) {
        arrays_.push_back({.element = element_code(type.element, site), .rank = type.rank(), .dims = type.dims.data()});
      }
    }
    kinds_.resize(arrays_.size(), ArgumentKind::Buffer);
    const std::vector<void*> nothing(arrays_.size());
    const std::span none(nothing);
    run({Stage::Instantiate}, none.first(site.operands.size()), none.last(site.results.size()), {});
  }

  void run(std::initializer_list<Stage> stages, std::span<void* const> operands, std::span<void* const> results,
           const CallContext& call) {
    const Scratch scratch(arrays_.size() * (sizeof(Array) + sizeof(Array*)));
    auto* arrays = scratch.data<Array>();
    auto** pointers = reinterpret_cast<Array**>(arrays + arrays_.size());
    for (size_t i = 0; i < arrays_.size(); ++i) {
      pointers[i] = new (arrays + i) Array(arrays_[i]);
      arrays[i].data = i < operands.size() ? operands[i] : results[i - operands.size()];
    }
    Context context{call, states_};
    CallFrame frame{
        .api = &api(),
        .context = &context,
        .operands = {.size = std::ssize(operands), .kinds = kinds_.data(), .arrays = pointers},
        .results = {.size = std::ssize(results), .kinds = kinds_.data(), .arrays = pointers + operands.size()},
        .attributes = attributes_.view(),
    };
    const Handler handlers[] = {bundle_.instantiate, bundle_.prepare, bundle_.initialize, bundle_.execute};
    for (const Stage stage : stages) {
      frame.stage = stage;
      if (const Handler handler = handlers[static_cast<int>(stage)]) invoke(handler, frame);
    }
  }

 private:
  void invoke(Handler handler, CallFrame& frame) const {
    std::unique_ptr<Failure> failure(handler(&frame));
    if (const std::unique_ptr<Future> future(std::exchange(frame.future, nullptr)); future) {
      future->done.wait();
      if (!failure) failure = std::move(future->failure);
    }
    if (failure) throw RunFailed(site_.location, "custom call '{}' failed: {}", site_.target, failure->message);
  }

  Bundle bundle_;
  const CallSite& site_;
  Dictionary attributes_;
  std::vector<Array> arrays_;  // The operands and then the results, without their data.
  std::vector<ArgumentKind> kinds_;
  States states_;
};

}  // namespace

CallHandler call_handler(Bundle bundle) {
  return [bundle](const CallSite& site) -> BoundCall {
    return [call = std::make_shared<ForeignCall>(bundle, site)](
               std::span<void* const> operands, std::span<void* const> results, const CallContext& context) {
      call->run({Stage::Prepare, Stage::Initialize, Stage::Execute}, operands, results, context);
    };
  };
}

}  // namespace treadle::ffi

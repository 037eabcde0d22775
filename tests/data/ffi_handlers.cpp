// Handlers as a user of jax.ffi writes them, against jaxlib's headers.
#include <atomic>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Input = ffi::Buffer<ffi::F32>;
using Output = ffi::ResultBuffer<ffi::F32>;

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    polynomial,
    [](Input x, Output y, ffi::Span<const double> terms, std::string_view name, ffi::Dictionary more) {
      if (name != "horner") return ffi::Error::InvalidArgument("unknown method " + std::string(name));
      for (size_t i = 0; i < x.element_count(); ++i) {
        double sum = 0;
        for (const double term : terms) sum = sum * x.typed_data()[i] + term;
        y->typed_data()[i] = sum + *more.get<int64_t>("offset");
      }
      return ffi::Error::Success();
    },
    ffi::Ffi::Bind()
        .Arg<Input>()
        .Ret<Input>()
        .Attr<ffi::Span<const double>>("terms")
        .Attr<std::string_view>("name")
        .Attr<ffi::Dictionary>("more"));

// Finishes on the pool, after it has returned.
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    negate_later,
    [](ffi::ThreadPool pool, Input x, Output y) {
      ffi::CountDownPromise done(x.element_count());
      ffi::Future future(done);
      for (size_t i = 0; i < x.element_count(); ++i) {
        pool.Schedule([=]() mutable {
          y->typed_data()[i] = -x.typed_data()[i];
          done.CountDown();
        });
      }
      return future;
    },
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Input>().Ret<Input>());

struct Counter {
  static inline ffi::TypeId id = {};
  std::atomic<int> calls = 0;
};

extern "C" {
ffi::TypeId* counter_id = &Counter::id;
ffi::TypeInfo counter_info = ffi::MakeTypeInfo<Counter>();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    make_counter, []() -> ffi::ErrorOr<std::unique_ptr<Counter>> { return std::make_unique<Counter>(); },
    ffi::Ffi::BindInstantiate());

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    count,
    [](Counter* counter, Output calls) {
      *calls->typed_data() = ++counter->calls;
      return ffi::Error::Success();
    },
    ffi::Ffi::Bind().Ctx<ffi::State<Counter>>().Ret<Input>());

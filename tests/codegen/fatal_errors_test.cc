#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/Support/SourceMgr.h>

#include "codegen/back_end.h"
#include "support/error.h"

// What LLVM was using at a fatal error is abandoned on purpose.
extern "C" [[gnu::visibility("default")]] int __lsan_is_turned_off() { return 1; }

namespace treadle {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string compile(const char* text) {
  const std::shared_ptr<BackEnd> back_end = BackEnd::borrow(host_cpu(""), Effort{});
  return back_end->compile([&](llvm::LLVMContext& context) -> auto& {
    context.setDiscardValueNames(false);
    llvm::Module& module = back_end->new_module(context);
    llvm::SMDiagnostic error;
    EXPECT_FALSE(llvm::parseAssemblyInto({text, "test"}, &module, nullptr, error)) << error.getMessage().str();
    return module;
  });
}

TEST(FatalErrors, BecomeExceptionsAndLeaveLlvmUsable) {
  // An instruction of another target is a fatal error, and a call that is marked so is an error diagnostic.
  const char* const unselectable = "define i32 @f() { %x = call i32 @llvm.nvvm.read.ptx.sreg.tid.x() ret i32 %x }";
  const char* const forbidden = R"(declare void @g() "dontcall-error"="on purpose"
                                   define void @f() { call void @g() ret void })";
  EXPECT_THAT([&] { compile(unselectable); }, ThrowsMessage<CompilerBug>(HasSubstr("Cannot select")));
  EXPECT_THAT([&] { compile(forbidden); }, ThrowsMessage<CompilerBug>(HasSubstr("on purpose")));
  EXPECT_THAT(compile("define i32 @f() { ret i32 1 }"), testing::StartsWith("\177ELF"));
}

}  // namespace
}  // namespace treadle

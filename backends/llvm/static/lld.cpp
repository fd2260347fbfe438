// Gives lld's drivers a C interface, for `src/linker/built_in.rs`.

#include <string>

#include "lld/Common/Driver.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/WindowsManifest/WindowsManifestMerger.h"

LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(coff)
LLD_HAS_DRIVER(macho)
LLD_HAS_DRIVER(wasm)

// No library has a manifest, and LLVM's code for those needs libxml2.
namespace llvm::windows_manifest {
class WindowsManifestMerger::WindowsManifestMergerImpl {};
bool isAvailable() { return false; }
WindowsManifestMerger::WindowsManifestMerger() = default;
WindowsManifestMerger::~WindowsManifestMerger() = default;
Error WindowsManifestMerger::merge(MemoryBufferRef) { return Error::success(); }
std::unique_ptr<MemoryBuffer> WindowsManifestMerger::getMergedManifest() { return nullptr; }
}

extern "C" {

struct LldResult {
  bool linked;
  bool can_run_again;
};

using Callback = void (*)(void *context, const char *text, size_t length);

// `callback` receives all that lld printed, once.
LldResult modelc_lld(const char *const *arguments, size_t count, Callback callback, void *context) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  const lld::DriverDef drivers[] = {
      {lld::Gnu, &lld::elf::link}, {lld::WinLink, &lld::coff::link}, {lld::Darwin, &lld::macho::link},
      {lld::Wasm, &lld::wasm::link}};
  lld::Result result = lld::lldMain({arguments, count}, stream, stream, drivers);
  callback(context, text.data(), text.size());
  return {result.retCode == 0, result.canRunAgain};
}

// lld calls this where it would reset LLVM's options, which other threads may be compiling with.
void modelc_keep_options() {}

// lld registers every target that LLVM was built with. These definitions keep the unused ones out of the program.
#define LEAVE_OUT(target)                      \
  void LLVMInitialize##target##Target() {}     \
  void LLVMInitialize##target##TargetInfo() {} \
  void LLVMInitialize##target##TargetMC() {}   \
  void LLVMInitialize##target##AsmPrinter() {} \
  void LLVMInitialize##target##AsmParser() {}  \
  void LLVMInitialize##target##Disassembler() {}
UNUSED_TARGETS
}

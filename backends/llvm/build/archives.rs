//! The build script's part for the feature `static`: links the archives of LLVM and lld in place of LLVM's shared
//! library.
//!
//! `llvm-sys` refuses to have both its dynamic and its static feature, and features only add up. So it goes on asking
//! for the shared library, and the linker first finds a script of that name, which lists the archives.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{llvm_folder, run};

const TARGETS: [&str; 5] = ["AArch64", "ARM", "NVPTX", "WebAssembly", "X86"];
/// What lld and inkwell need besides the targets.
const COMPONENTS: [&str; 8] =
    ["debuginfopdb", "dtlto", "executionengine", "libdriver", "lto", "option", "passes", "windowsdriver"];
/// `llvm::cl::ResetAllOptionOccurrences()`, which lld calls in every link.
const RESET_OPTIONS: &str = "_ZN4llvm2cl25ResetAllOptionOccurrencesEv";

pub fn link() {
    println!("cargo::rerun-if-changed=static");
    let prefix = llvm_folder();
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").unwrap()).join("static");
    fs::create_dir_all(&folder).unwrap();
    let config = |arguments: &[&str]| -> Vec<String> {
        run(Command::new(prefix.join("bin/llvm-config")).args(arguments)).split_whitespace().map(Into::into).collect()
    };

    let driver = folder.join("lld.o");
    let unused = config(&["--targets-built"]).into_iter().filter(|target| !TARGETS.contains(&target.as_str()));
    let unused: String = unused.map(|target| format!("LEAVE_OUT({target}) ")).collect();
    run(Command::new("clang-22")
        .args(config(&["--cxxflags"]))
        .args(["-O2", "-fPIC", "-c", "static/lld.cpp", &format!("-DUNUSED_TARGETS={unused}"), "-o"])
        .arg(&driver));
    let mut files = vec![driver];
    for name in ["liblldELF.a", "liblldCOFF.a", "liblldMachO.a", "liblldWasm.a", "liblldCommon.a"] {
        run(Command::new(prefix.join("bin/llvm-objcopy"))
            .arg(format!("--redefine-sym={RESET_OPTIONS}=modelc_keep_options"))
            .args([prefix.join("lib").join(name), folder.join(name)]));
        files.push(folder.join(name));
    }
    let question = [&["--link-static", "--libfiles"][..], &TARGETS, &COMPONENTS].concat();
    files.extend(config(&question).into_iter().map(PathBuf::from));
    let quoted = |file: &Path| format!("\"{}\"\n", file.display());
    let script = format!("GROUP(\n{}-l:libzstd.a -l:libz.a\n)\n", files.iter().map(|f| quoted(f)).collect::<String>());
    for name in config(&["--link-shared", "--libnames"]) {
        fs::write(folder.join(name), &script).unwrap();
    }
    println!("cargo::rustc-link-search=native={}", folder.display());
}

//! Prepares what linking needs besides the model: for each platform the support code as one object and stubs of the
//! system's libraries, and for each architecture the list of LLVM's processors with their features. It also translates
//! the support code's tables into Rust.

#[cfg(feature = "static")]
mod archives;
mod bindings;
mod support;
#[path = "../src/system.rs"]
mod system;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

struct Architecture {
    name: &'static str,
    flags: &'static [&'static str],
    elf_flags: &'static [&'static str],
    /// How clang's `target` attribute names a processor.
    processor_key: Option<&'static str>,
    /// What `llvm-dlltool` calls it.
    dll_machine: &'static str,
}

/// In the order of `INSTRUCTION_SETS`.
const ARCHITECTURES: [Architecture; 4] = [
    Architecture {
        name: "x86_64",
        flags: &[],
        // This dialect of thread-local storage needs no function of the loader's.
        elf_flags: &["-mtls-dialect=gnu2", "-fcf-protection=full"],
        processor_key: Some("arch"),
        dll_machine: "i386:x86-64",
    },
    Architecture {
        name: "aarch64",
        flags: &["-mno-outline-atomics"],
        elf_flags: &["-mbranch-protection=standard"],
        processor_key: Some("cpu"),
        dll_machine: "arm64",
    },
    Architecture { name: "wasm32", flags: &["-matomics", "-Os"], elf_flags: &[], processor_key: None, dll_machine: "" },
    // Every later core runs the first one's instructions.
    Architecture {
        name: "thumb",
        flags: &["-mcpu=cortex-m0", "-Oz"],
        elf_flags: &[],
        processor_key: None,
        dll_machine: "",
    },
];

fn main() {
    println!("cargo::rerun-if-changed=support");
    println!("cargo::rustc-env=LLVM_FOLDER={}", llvm_folder().display());
    let missing = missing_packages();
    if !missing.is_empty() {
        return println!("cargo::error=modelc needs these Debian packages, or their like: {}", missing.join(" "));
    }
    let out = PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
    fs::write(out.join("bindings.rs"), bindings::generate()).unwrap();
    fs::write(out.join("platforms.rs"), support::build_platforms(&out)).unwrap();
    ARCHITECTURES.iter().for_each(|architecture| architecture.list_processors(&out));
    #[cfg(feature = "static")]
    archives::link();
}

fn llvm_folder() -> PathBuf {
    std::env::var_os("LLVM_SYS_221_PREFIX").unwrap_or("/usr/lib/llvm-22".into()).into()
}

fn missing_packages() -> Vec<&'static str> {
    let runs = |program: &str| Command::new(program).arg("--version").output().is_ok();
    let has = |file: &str| llvm_folder().join(file).exists();
    let links = |archive: &str| {
        let found = Command::new("cc").arg(format!("-print-file-name={archive}")).output();
        found.is_ok_and(|found| found.stdout.starts_with(b"/"))
    };
    let mut needs = vec![
        ("llvm-22-dev", has("include/llvm-c/Core.h")),
        ("clang-22", runs("clang-22")),
        ("lld-22", runs("ld.lld-22")),
    ];
    if cfg!(feature = "static") {
        needs.extend([("liblld-22-dev", has("lib/liblldELF.a")), ("libpolly-22-dev", has("lib/libPolly.a"))]);
        needs.extend([("libzstd-dev", links("libzstd.a")), ("zlib1g-dev", links("libz.a"))]);
    }
    needs.into_iter().filter(|(_, is_present)| !is_present).map(|(package, _)| package).collect()
}

/// Gives all that the command printed.
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{text}");
    text
}

impl Architecture {
    fn clang(&self) -> Command {
        let mut command = Command::new("clang-22");
        command.arg(format!("--target={}-unknown-linux-gnu", self.name));
        command
    }

    /// Writes a line for each processor: its name, a space and its features. LLVM's C interface cannot list these,
    /// but clang spells them out for a function that names a processor, and skips the names of 32-bit ones.
    fn list_processors(&self, folder: &Path) {
        let Some(key) = self.processor_key else { return };
        let listing = run(self.clang().arg("--print-supported-cpus"));
        let names = listing.lines().filter_map(|line| line.strip_prefix('\t'));
        let function = |(i, name)| format!("__attribute__((target(\"{key}={name}\"))) void f{i}(void) {{}}\n");
        fs::write(folder.join("processors.c"), names.enumerate().map(function).collect::<String>()).unwrap();
        let module = run(self.clang().current_dir(folder).args(["-w", "-S", "-emit-llvm", "processors.c", "-o", "-"]));
        let row = |line: &str| {
            let value = |key| Some(line.split_once(&format!("\"{key}\"=\""))?.1.split_once('"')?.0);
            Some((value("target-cpu")?.to_owned(), value("target-features")?.to_owned()))
        };
        let rows: BTreeMap<_, _> = module.lines().filter_map(row).collect();
        let table: String = rows.iter().map(|(name, features)| format!("{name} {features}\n")).collect();
        fs::write(folder.join(self.name).with_extension("txt"), table).unwrap();
    }
}

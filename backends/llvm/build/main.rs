//! Prepares, for each architecture, what linking needs besides the model: the support code as one object, a stub of
//! the C library, and the list of LLVM's processors with their features. It also translates the support code's tables
//! into Rust.

#[cfg(feature = "static")]
mod archives;
mod bindings;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

struct Architecture {
    name: &'static str,
    /// Which of the versions in a row of `libc.txt` is this architecture's.
    column: usize,
    flags: &'static [&'static str],
    /// How clang's `target` attribute names a processor.
    processor_key: &'static str,
}

const ARCHITECTURES: [Architecture; 2] = [
    // This dialect of thread-local storage needs no function of the loader's.
    Architecture {
        name: "x86_64",
        column: 1,
        flags: &["-mtls-dialect=gnu2", "-fcf-protection=full"],
        processor_key: "arch",
    },
    Architecture {
        name: "aarch64",
        column: 2,
        flags: &["-mno-outline-atomics", "-mbranch-protection=standard"],
        processor_key: "cpu",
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
    for architecture in &ARCHITECTURES {
        let folder = out.join(architecture.name);
        fs::create_dir_all(&folder).unwrap();
        architecture.compile_support(&folder);
        architecture.stub_libc(&folder);
        architecture.list_processors(&folder);
    }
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

    fn compile_support(&self, folder: &Path) {
        let mut sources: Vec<_> = fs::read_dir("support").unwrap().map(|entry| entry.unwrap().path()).collect();
        sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
        sources.sort();
        run(self
            .clang()
            .args(["-std=c17", "-O2", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-nostdlibinc", "-fPIC"])
            .args(["-fvisibility=hidden", "-fno-stack-protector", "-ffp-contract=off", "-fno-addrsig"])
            .arg("-fasynchronous-unwind-tables")
            // The linker drops what a library does not use, such as the code for GPUs.
            .args(["-ffunction-sections", "-fdata-sections"])
            .args(self.flags)
            .args(sources)
            .args(["-r", "-nostdlib", "-fuse-ld=lld", "-o"])
            .arg(folder.join("support.o")));
    }

    fn stub_libc(&self, folder: &Path) {
        let (mut source, mut versions) = (String::new(), BTreeMap::<_, String>::new());
        let table = fs::read_to_string("support/libc.txt").unwrap();
        for row in table.lines().filter(|line| !line.starts_with('#')) {
            let row: Vec<_> = row.split(' ').collect();
            source += &format!("void {}(void) {{}}\n", row[0]);
            *versions.entry(row[self.column]).or_default() += &format!("{}; ", row[0]);
        }
        let script: String =
            versions.iter().map(|(version, names)| format!("GLIBC_{version} {{ {names}}};\n")).collect();
        fs::write(folder.join("libc.c"), source).unwrap();
        fs::write(folder.join("libc.map"), script).unwrap();
        run(self
            .clang()
            .current_dir(folder)
            .args(["-w", "-ffreestanding", "-fPIC", "-shared", "-nostdlib", "-fuse-ld=lld", "libc.c", "-o", "libc.so"])
            .arg("-Wl,-soname=libc.so.6,--version-script=libc.map"));
    }

    /// Writes a line for each processor: its name, a space and its features. LLVM's C interface cannot list these,
    /// but clang spells them out for a function that names a processor, and skips the names of 32-bit ones.
    fn list_processors(&self, folder: &Path) {
        let listing = run(self.clang().arg("--print-supported-cpus"));
        let names = listing.lines().filter_map(|line| line.strip_prefix('\t'));
        let function =
            |(i, name)| format!("__attribute__((target(\"{}={name}\"))) void f{i}(void) {{}}\n", self.processor_key);
        fs::write(folder.join("processors.c"), names.enumerate().map(function).collect::<String>()).unwrap();
        let module = run(self.clang().current_dir(folder).args(["-w", "-S", "-emit-llvm", "processors.c", "-o", "-"]));
        let row = |line: &str| {
            let value = |key| Some(line.split_once(&format!("\"{key}\"=\""))?.1.split_once('"')?.0);
            Some((value("target-cpu")?.to_owned(), value("target-features")?.to_owned()))
        };
        let rows: BTreeMap<_, _> = module.lines().filter_map(row).collect();
        let table: String = rows.iter().map(|(name, features)| format!("{name} {features}\n")).collect();
        fs::write(folder.join("processors.txt"), table).unwrap();
    }
}

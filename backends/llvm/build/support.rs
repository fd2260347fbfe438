//! Compiles the support code for every platform, and writes stubs of the system's libraries with what it imports.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use crate::system::{Format, NONE, SYSTEMS, System, apple_name};
use crate::{ARCHITECTURES, Architecture, llvm_folder, run};

/// What the support code gets from the generated tables and from the linker.
const OWN: [&str; 3] = ["modelc_program", "_GLOBAL_OFFSET_TABLE_", "_TLS_MODULE_BASE_"];

struct Platform {
    architecture: &'static Architecture,
    system: &'static System,
    folder: PathBuf,
}

/// Gives the Rust that defines `PLATFORMS`.
pub fn build_platforms(out: &Path) -> String {
    let row = |number: usize, system: &'static System, name: &str| {
        let position = ARCHITECTURES.iter().position(|architecture| architecture.name == name).unwrap();
        let folder = out.join(format!("{name}-{}", system.name));
        fs::create_dir_all(&folder).unwrap();
        let platform = Platform { architecture: &ARCHITECTURES[position], system, folder };
        let included = |path: &PathBuf| format!("include_bytes!({path:?})");
        let support = platform.compile();
        let stubs = Vec::from_iter(platform.stubs(&support).iter().map(included)).join(", ");
        let (support, names) =
            (included(&support), format!("&INSTRUCTION_SETS[{position}], system: SYSTEMS[{number}]"));
        format!("Platform {{ instructions: {names}, support: {support}, stubs: &[{stubs}] }},\n")
    };
    let rows: String = thread::scope(|scope| {
        let pairs =
            SYSTEMS.into_iter().enumerate().flat_map(|(n, it)| it.architectures.iter().map(move |name| (n, it, name)));
        let threads =
            Vec::from_iter(pairs.map(|(number, system, name)| scope.spawn(move || row(number, system, name))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    format!("pub static PLATFORMS: &[Platform] = &[\n{rows}];\n")
}

impl Platform {
    fn clang(&self) -> Command {
        let [_, triple] = self.system.triples(self.architecture.name);
        let mut command = Command::new("clang-22");
        command.arg(format!("--target={triple}")).args(["-ffreestanding", "-nostdlibinc"]);
        command
    }

    /// All the files make one translation unit, since lld joins objects into one only for ELF.
    fn compile(&self) -> PathBuf {
        let mut sources: Vec<_> = fs::read_dir("support").unwrap().map(|entry| entry.unwrap().file_name()).collect();
        let is_for_gpus = |name: &str| name.starts_with("cuda") || name.starts_with("driver");
        // With no system, its own file implements the interface.
        let is_used = |name: &str| match self.system == NONE {
            true => name == "math.c",
            false => name.ends_with(".c") && (self.system.has_cuda || !is_for_gpus(name)),
        };
        sources.retain(|name| name.to_str().is_some_and(is_used));
        sources.sort();
        // `%jd` prints an `int64_t`, which Apple's `intmax_t` equals only in size.
        let own: &[&[&str]] = match self.system.format {
            _ if self.system == NONE => {
                &[&["-DMODELC_NO_SYSTEM", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]]
            }
            Format::Elf => &[&["-fPIC"], self.architecture.elf_flags],
            Format::Coff => &[&["-mno-incremental-linker-compatible"]],
            Format::MachO(_) => &[&["-Wno-format"]],
            Format::Wasm => &[],
        };
        let object = self.folder.join("support.o");
        run(self
            .clang()
            .args(["-std=c17", "-O2", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror", "-fvisibility=hidden"])
            .args(["-fno-stack-protector", "-ffp-contract=off", "-fno-addrsig", "-fasynchronous-unwind-tables"])
            // The linker drops what a library does not use, such as the code for GPUs.
            .args(["-ffunction-sections", "-fdata-sections"])
            .args(self.architecture.flags)
            .args(own.concat())
            .args(sources.iter().map(|name| format!("--include=support/{}", name.display())))
            .args(["-c", &format!("support/system/{}", self.system.source), "-o"])
            .arg(&object));
        object
    }

    fn stubs(&self, support: &Path) -> Vec<PathBuf> {
        let listing = run(Command::new(llvm_folder().join("bin/llvm-nm")).args(["-u", "-j"]).arg(support));
        let is_import = |name: &&str| !OWN.iter().any(|own| name.ends_with(own));
        let mut rest: Vec<_> =
            listing.lines().filter(is_import).map(|name| name.trim_start_matches("__imp_")).collect();
        let stub = |(number, (library, start)): (usize, &(&str, &str))| {
            let (path, names) =
                (self.folder.join(format!("stub{number}")), rest.extract_if(.., |it| it.starts_with(start)));
            self.write_stub(&path, library, &names.collect::<Vec<_>>());
            path
        };
        self.system.libraries.iter().enumerate().map(stub).collect()
    }

    fn write_stub(&self, path: &Path, library: &str, names: &[&str]) {
        let write = |extension: &str, text: String| {
            fs::write(path.with_extension(extension), text).unwrap();
            path.with_extension(extension)
        };
        match self.system.format {
            Format::Elf => {
                let source = write("c", names.iter().map(|name| format!("void {name}(void) {{}}\n")).collect());
                let script = write("map", format!("{} {{ global: *; }};", self.system.symbol_version.unwrap_or("")));
                run(self
                    .clang()
                    .args(["-w", "-fPIC", "-shared", "-nostdlib", "-fuse-ld=lld", &format!("-Wl,-soname={library}")])
                    .args(["-Xlinker", "--version-script", "-Xlinker"])
                    .args([&script, &source, Path::new("-o"), path]));
            }
            Format::Coff => {
                let definition = write("def", format!("LIBRARY {library}\nEXPORTS\n{}\n", names.join("\n")));
                run(Command::new(llvm_folder().join("bin/llvm-dlltool"))
                    .args(["-m", self.architecture.dll_machine, "-d"])
                    .args([&definition, Path::new("-l"), path]));
            }
            Format::MachO(_) => {
                let targets = format!("targets: [ {}-{} ]", apple_name(self.architecture.name), self.system.name);
                let head = format!("--- !tapi-tbd\ntbd-version: 4\n{targets}\ninstall-name: {library}");
                let symbols = format!("symbols: [ dyld_stub_binder, {} ]", names.join(", "));
                write("", format!("{head}\nexports:\n  - {targets}\n    {symbols}\n...\n"));
            }
            Format::Wasm => unreachable!("the loader gives a module its imports"),
        }
    }
}

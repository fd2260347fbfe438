//! Libraries for each system, held to what its loader and its linkers document.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use harness::{Host, installed};
use modelc_llvm::{Kind, Options};
use object::{File, Object, ObjectSection, ObjectSegment};
use tempfile::TempDir;

use crate::builder::{compiler, link_as, output, printed, program, spec_on};
use crate::sample;

const X86: &str = "x86-64-v2";
const ARM: &str = "neoverse-n1";

/// What each system's manual has, of the functions that the support code might want.
const POSIX: &str = "calloc free memcpy memset memcmp mmap munmap madvise getpid clock_gettime sched_yield sigfillset \
                     pthread_sigmask pthread_create pthread_join";
const BIONIC: &str = "open read close strchr strrchr strstr strtol sched_getaffinity getauxval syscall pthread_once \
                      pthread_key_create pthread_key_delete pthread_getspecific pthread_setspecific";
const LIB_SYSTEM: &str = "sysctlbyname pthread_mutex_init pthread_mutex_lock pthread_mutex_unlock pthread_cond_init \
                          pthread_cond_wait pthread_cond_broadcast bzero _bzero _tlv_bootstrap dyld_stub_binder";

/// Has the first entry of two models add ones, and gives 0 if both are right.
const CALLER: &str = r#"
    #include "a.h"
    #include "b.h"
    #define ADDS(P) (!P##_create(&options, &session) && !P##_run(session, 0, inputs, &sum) && \
                     *(float *)sum.data == 3 && (P##_destroy(session), 1))
    static float ones[] = {1, 1, 1, 1};
    static const int64_t dims[] = {1, 4};
    static modelc_tensor inputs[] = {{ones, 16, dims, 2, MODELC_F32}, {ones, 16, dims, 2, MODELC_F32}}, sum;
    static modelc_options options = {sizeof options, 2};
    static modelc_session *session;
    int main(void) { return !(ADDS(a) && !(sum.data = 0) && ADDS(b)); }"#;

struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::Builder::new().prefix("a \"folder\\").tempdir().unwrap())
    }

    fn plain() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    /// The prefix is the file's stem.
    fn link(&self, os: &str, target: &str, kind: Kind, name: &str) -> PathBuf {
        let options =
            Options { kind, prefix: name.split('.').next().unwrap(), soname: Some(name), ..Options::default() };
        link_as(&sample::world_of(spec_on(os, target)), &options, self.0.path().join(name))
    }
}

fn names<'a>(names: impl Iterator<Item = &'a [u8]>, start: &str) -> BTreeSet<&'a str> {
    names.map(|name| str::from_utf8(name).unwrap()).map(|name| name.strip_prefix(start).unwrap_or(name)).collect()
}

/// Checks a shared library's exports, its imports and the alignment of its weights, that it leaves `x18` alone, and that
/// its bytes repeat. Gives them.
fn check_shared(os: &str, target: &str, name: &str, allowed: &str) -> (Folder, PathBuf, Vec<u8>) {
    let folder = Folder::new();
    let path = folder.link(os, target, Kind::Shared, name);
    let (bytes, start) = (fs::read(&path).unwrap(), if name.ends_with("dylib") { "_" } else { "" });
    assert!(bytes == fs::read(Folder::plain().link(os, target, Kind::Shared, name)).unwrap(), "{os}, {target}");
    let file = File::parse(&*bytes).unwrap();
    let exports = names(file.exports().unwrap().iter().map(|export| export.name()), start);
    assert_eq!(Vec::from_iter(exports), ["a_create", "a_describe", "a_destroy", "a_error", "a_reset", "a_run"]);
    let imports = names(file.imports().unwrap().iter().map(|import| import.name()), start);
    assert!(imports.len() > 10, "{imports:?}");
    let strange = Vec::from_iter(imports.iter().filter(|name| !allowed.split_whitespace().any(|it| it == **name)));
    assert!(strange.is_empty(), "{os}, {target}: {strange:?}");
    let code = output(Command::new("llvm-objdump-22").args(["--disassemble", "--no-show-raw-insn"]).arg(&path));
    assert!(!code.split([' ', '\t', '\n', ',', '[', ']']).any(|word| ["x18", "w18"].contains(&word)), "{os}");
    let weights = file.sections().find(|section| section.name().unwrap().ends_with("weights")).unwrap();
    assert!(weights.address() % 256 == 0 && weights.data().unwrap().windows(4).any(|it| it == 3_f32.to_le_bytes()));
    (folder, path, bytes)
}

/// `text` has all the parts, whatever its spaces.
#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    parts.iter().for_each(|part| assert!(text.contains(part), "{part} is not in {text}"));
}

#[test]
fn a_library_for_apple_is_signed_and_has_its_load_commands() {
    for (os, target, platform, page) in [
        ("macos", ARM, "macos sdk 12.0 minos 12.0", 16384),
        ("macos", X86, "macos sdk 12.0 minos 12.0", 4096),
        ("ios", ARM, "ios sdk 15.0 minos 15.0", 16384),
        ("ios-simulator", ARM, "iossimulator sdk 15.0 minos 15.0", 16384),
    ] {
        let (_folder, path, bytes) = check_shared(os, target, "a.dylib", &format!("{POSIX} {LIB_SYSTEM}"));
        let commands = output(Command::new("llvm-objdump-22").args(["--macho", "--private-headers"]).arg(&path));
        assert_has(
            &commands,
            &["DYLIB", "TWOLEVEL", "APP_EXTENSION_SAFE", "name @rpath/a.dylib", "LC_UUID", "__unwind_info"],
        );
        assert_has(&commands, &[&format!("platform {platform}"), "name /usr/lib/libSystem.B.dylib"]);
        assert_has(commands.split("segname __MODELC").nth(1).unwrap(), &["maxprot r-- initprot r--"]);
        assert!(commands.matches("LC_LOAD_DYLIB").count() == 1 && !commands.contains("prot rwx"));
        let file = File::parse(&*bytes).unwrap();
        assert!(file.segments().all(|segment| segment.address() % page == 0 && segment.file_range().0 % page == 0));
        let offset = commands.split("LC_CODE_SIGNATURE").nth(1).unwrap().split_whitespace().nth(3).unwrap();
        check_signature(&bytes, offset.parse().unwrap());
    }
}

/// The code directory is ad hoc, and has the SHA-256 of every page before it.
fn check_signature(bytes: &[u8], offset: usize) {
    let word = |at: usize| u32::from_be_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    let directory = offset + word(offset + 16);
    let [magic, _, _, flags, hashes, identifier, _, pages, limit] = std::array::from_fn(|n| word(directory + 4 * n));
    assert_eq!((word(offset), magic, flags & 2, limit), (0xfade_0cc0, 0xfade_0c02, 2, offset));
    assert!(bytes[directory + identifier..].starts_with(b"a.dylib\0"));
    let expected = bytes[..limit].chunks(1 << bytes[directory + 39]).flat_map(<sha2::Sha256 as sha2::Digest>::digest);
    assert!(expected.eq(bytes[directory + hashes..][..32 * pages].iter().copied()));
}

#[test]
fn a_library_for_android_has_large_pages_a_soname_and_no_thread_local_storage() {
    for target in [ARM, X86] {
        let (_folder, path, bytes) = check_shared("android", target, "a.so", &format!("{POSIX} {BIONIC}"));
        let file = File::parse(&*bytes).unwrap();
        assert!(file.segments().all(|it| it.align() == 16384 && it.address() % 16384 == it.file_range().0 % 16384));
        assert!(file.imports().unwrap().iter().all(|import| import.library() == b"libc.so"));
        let listing =
            output(Command::new("llvm-readelf-22").args(["--segments", "--dynamic", "--version-info"]).arg(path));
        assert_has(&listing, &["Library soname: [a.so]", "Shared library: [libc.so]", "Name: LIBC Flags", "BIND_NOW"]);
        assert!(listing.matches("(NEEDED)").count() == 1, "{listing}");
        assert!(["TLS", "TEXTREL", "RWE", "RELR)"].iter().all(|word| !listing.contains(word)), "{listing}");
        let relro = Vec::from_iter(listing.lines().find(|line| line.contains("GNU_RELRO")).unwrap().split_whitespace());
        let [address, size] = [2, 5].map(|column| u64::from_str_radix(&relro[column][2..], 16).unwrap());
        assert_eq!((address + size) % 16384, 0);
    }
}

#[test]
fn a_dll_needs_only_kernel32_and_has_unwind_tables() {
    let kernel32 = output(Command::new("llvm-nm-22").args(["-j", "--defined-only", KERNEL32]));
    for (target, machine) in [(X86, "IMAGE_FILE_MACHINE_AMD64"), (ARM, "IMAGE_FILE_MACHINE_ARM64")] {
        let (_folder, path, bytes) = check_shared("windows", target, "a.dll", &kernel32);
        assert!(File::parse(&*bytes).unwrap().imports().unwrap().iter().all(|it| it.library() == b"KERNEL32.dll"));
        let listing = output(Command::new("llvm-readobj-22").args(["--file-headers", "--unwind"]).arg(path));
        assert_has(&listing, &[machine, "DYNAMIC_BASE", "HIGH_ENTROPY_VA", "NX_COMPAT", "RuntimeFunction"]);
    }
}

/// MinGW's import library.
const KERNEL32: &str = "/usr/x86_64-w64-mingw32/lib/libkernel32.a";

#[test]
fn two_models_share_a_program_of_mingws_or_of_microsofts_tools() {
    for (kind, names) in [(Kind::Static, ["a.lib", "b.lib"]), (Kind::Shared, ["a.dll", "b.dll"])] {
        let folder = Folder::plain();
        let link = |target| names.map(|name| folder.link("windows", target, kind, name));
        let as_msvc = |architecture: &str, system: &str| {
            let mut clang = compiler(Host::This, folder.0.path());
            clang.arg(format!("--target={architecture}-pc-windows-msvc")).args([
                "-ffreestanding",
                "-nostdlib",
                "-fuse-ld=lld",
            ]);
            fs::write(
                folder.0.path().join("start.c"),
                "int _fltused, main(void); void ExitProcess(int); void start(void) { ExitProcess(main()); }",
            )
            .unwrap();
            output(clang.args([
                "main.c",
                "start.c",
                "a.lib",
                "b.lib",
                system,
                "-Wl,/entry:start,/subsystem:console",
                "-o",
                "main.exe",
            ]));
        };
        link(X86);
        assert_eq!(printed(Host::Wine, folder.0.path(), CALLER, &["a.lib", "b.lib"]), "");
        as_msvc("x86_64", KERNEL32);
        output(&mut Host::Wine.program(&folder.0.path().join("main")));

        link(ARM);
        let functions = output(Command::new("llvm-nm-22").args(["-j", "--defined-only", KERNEL32]));
        let functions = Vec::from_iter(functions.lines().filter_map(|name| name.strip_prefix("__imp_"))).join("\n");
        fs::write(folder.0.path().join("k.def"), format!("LIBRARY KERNEL32.dll\nEXPORTS\n{functions}")).unwrap();
        output(
            Command::new("llvm-dlltool-22").current_dir(&folder.0).args(["-m", "arm64", "-d", "k.def", "-l", "k.lib"]),
        );
        as_msvc("aarch64", "k.lib");
    }
}

#[test]
fn windows_finds_the_nvidia_driver_in_its_own_folder_alone() {
    let folder = Folder::plain();
    let options = modelc_compiler::Options::default().target("cuda:sm_80").file_name("model.dll");
    let model = modelc_compiler::compile(models::fetch("wake_word_int8").unwrap(), &options).unwrap();
    model.write(folder.0.path().join("model.dll")).unwrap();
    let driver = r#"
        #include "driver.h"
        #define DEFINE(name, ...) __declspec(dllexport) int name(int *first) { return *first = 10020, 0; }
        DRIVER_FUNCTIONS(DEFINE)"#;
    fs::write(folder.0.path().join("old.c"), driver.replace("#include \"driver.h\"", &driver_table())).unwrap();
    output(compiler(Host::Wine, folder.0.path()).args(["-shared", "old.c", "-o", "nvcuda.dll"]));
    let source = "#include \"model.h\"\n#include <stdio.h>\n\
                  int main(void) { modelc_session *s; printf(\"%d \", modelc_create(0, &s)); puts(modelc_error(0)); }";
    let mut caller = program(Host::Wine, folder.0.path(), source, &["model.lib"]);
    let place = installed("wine/drive_c/windows/system32/nvcuda.dll");
    _ = fs::remove_file(&place);
    assert_has(
        &output(&mut caller),
        &["4 this machine has no NVIDIA driver: loading nvcuda.dll failed with error 126"],
    );
    fs::copy(folder.0.path().join("nvcuda.dll"), &place).unwrap();
    assert_has(&output(&mut caller), &["4 the NVIDIA driver is too old: it is for CUDA 10.2"]);
    fs::remove_file(place).unwrap();
}

/// The macro that lists the functions which a library needs of the driver.
fn driver_table() -> String {
    let header = include_str!("../../support/driver.h");
    header[header.find("#define DRIVER_FUNCTIONS").unwrap()..].split("\n\n").next().unwrap().into()
}

#[test]
#[ignore = "needs Zig, for its copy of macOS's libSystem"]
fn a_caller_links_for_macos() {
    for (target, architecture) in [(ARM, "aarch64"), (X86, "x86_64")] {
        for (kind, names) in [(Kind::Static, ["a.a", "b.a"]), (Kind::Shared, ["a.dylib", "b.dylib"])] {
            let folder = Folder::plain();
            fs::write(folder.0.path().join("main.c"), CALLER).unwrap();
            let mut zig = Command::new(installed("venv/bin/python"));
            zig.current_dir(&folder.0).env("ZIG_GLOBAL_CACHE_DIR", installed("zig"));
            zig.args(["-m", "ziglang", "cc", "-target", &format!("{architecture}-macos.12.0"), "main.c", "-o", "main"]);
            output(zig.args(names.map(|name| folder.link("macos", target, kind, name))));
            let bytes = fs::read(folder.0.path().join("main")).unwrap();
            let imports = File::parse(&*bytes).unwrap().imports().unwrap();
            let (name, library) = if kind == Kind::Static {
                ("_pthread_create", "libSystem.B.dylib")
            } else {
                ("_b_run", "@rpath/b.dylib")
            };
            assert!(
                imports.iter().any(|it| it.name() == name.as_bytes() && it.library().ends_with(library.as_bytes()))
            );
        }
    }
}

//! The command lines of lld's flavours.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::import_library;
use crate::platform::Platform;
use crate::system::{Format, apple_name};
use crate::weights;

pub fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([flag.as_ref(), value.as_ref()])
}

/// How every link starts. The lld inside the program gets one thread, since others would outlive the link.
pub fn start(format: Format, out: &Path) -> Vec<OsString> {
    let (words, threads, output) = match format {
        Format::Elf => (&["gnu"][..], "--threads=1", vec!["-o".into(), out.into()]),
        Format::Coff => (&["link", "--rsp-quoting=posix"][..], "/threads:1", vec![joined("/out:", out)]),
        Format::Wasm => (&["wasm"][..], "--threads=1", vec!["-o".into(), out.into()]),
        Format::MachO(_) => (&["darwin"][..], "--threads=1", vec!["-o".into(), out.into()]),
    };
    let threads = cfg!(feature = "static").then_some(&threads);
    ["-flavor"].iter().chain(words).chain(threads).map(OsString::from).chain(output).collect()
}

/// What turns errors in the objects, such as in their symbols and relocations, into warnings.
pub fn lenient(format: Format) -> &'static [&'static str] {
    match format {
        Format::Elf | Format::Wasm => &["--noinhibit-exec"],
        Format::Coff => &["/force"],
        Format::MachO(_) => &["-flat_namespace", "-undefined", "warning"],
    }
}

/// The flags of a shared library, whose bytes depend neither on the time nor on its folder.
pub fn shared(platform: &Platform, soname: Option<&str>, exports: &[String], out: &Path) -> Vec<OsString> {
    let Platform { instructions, system, .. } = platform;
    let (words, more): (&[&str], Vec<OsString>) = match system.format {
        // With separate segments an address is its offset in the file, as a huge page under weights needs.
        Format::Elf => (
            &[
                "-shared --gc-sections --as-needed -zdefs -znow --eh-frame-hdr --hash-style=gnu -zseparate-loadable-segments",
            ],
            soname.map(|name| joined("--soname=", name)).into_iter().collect(),
        ),
        // A DLL's name is that of its file.
        Format::Coff => (
            &["/dll /nodefaultlib /manifest:no /opt:ref,noicf /Brepro", &instructions.coff_flags.join(" ")],
            exports
                .iter()
                .map(|name| joined("/export:", name))
                .chain([joined("/implib:", import_library(out))])
                .collect(),
        ),
        Format::Wasm => (
            &[
                "--no-entry --import-memory --shared-memory --max-memory=4294967296 --no-stack-first --export=__stack_pointer",
            ],
            exports.iter().map(|name| joined("--export=", name)).collect(),
        ),
        // Without chained fixups a pointer lies in the file as it is.
        Format::MachO(_) => {
            let name = soname.unwrap_or("model.dylib");
            let name = joined(if name.contains('/') { "" } else { "@rpath/" }, name);
            (
                &[
                    "-dylib -dead_strip -adhoc_codesign -no_fixup_chains -headerpad_max_install_names -application_extension",
                    &format!("-arch {} -segprot {} r r", apple_name(instructions.word), weights::SEGMENT),
                    &format!("-platform_version {} {1} {1}", system.name, system.version),
                ],
                vec!["-install_name".into(), name],
            )
        }
    };
    words
        .iter()
        .flat_map(|line| line.split(' '))
        .chain(system.link_flags.iter().copied())
        .map(OsString::from)
        .chain(more)
        .collect()
}

//! Builds and runs C programs as another system or processor would.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host<'a> {
    This,
    /// An architecture and a processor of qemu's.
    Qemu(&'a str, &'a str),
    Musl,
    /// glibc 2.17.
    OldGlibc,
    /// With MinGW's compiler and linker.
    Wine,
}

/// A place in the workspace's `target`, where `make` installs what the tests need.
pub fn installed(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).unwrap().join("target").join(path)
}

impl Host<'_> {
    pub const AARCH64: Self = Host::Qemu("aarch64", "cortex-a53");

    pub fn os(self) -> &'static str {
        if self == Host::Wine { "windows" } else { "linux" }
    }

    pub fn library(self) -> &'static str {
        if self == Host::Wine { "model.dll" } else { "model.so" }
    }

    /// A C compiler that works in `folder`.
    pub fn compiler(self, folder: &Path) -> Command {
        let sysroot = installed("glibc-2.17/sysroot").display().to_string();
        let (program, flags) = match self {
            Host::This => ("clang-22", vec![]),
            Host::Qemu(architecture, _) => {
                ("clang-22", vec![format!("--target={architecture}-linux-gnu"), "-fuse-ld=lld".into()])
            }
            Host::Musl => ("musl-gcc", vec![]),
            Host::OldGlibc => (
                "clang-22",
                vec![
                    format!("--sysroot={sysroot}"),
                    format!("-B{sysroot}/usr/lib64"),
                    "--gcc-toolchain=/usr".into(),
                    "-pthread".into(),
                    "-static-libgcc".into(),
                ],
            ),
            Host::Wine => ("x86_64-w64-mingw32-gcc", vec!["-pthread".into()]),
        };
        let mut command = Command::new(program);
        command.current_dir(folder).args(flags).args(["-Wall", "-Werror"]);
        command.args((program == "clang-22").then_some("-Qunused-arguments"));
        command
    }

    /// Runs what the compiler made of `-o PROGRAM`.
    pub fn program(self, program: &Path) -> Command {
        let with = |runner: &Path, arguments: &[&str], program: &Path| {
            let mut command = Command::new(runner);
            command.args(arguments).arg(program);
            command
        };
        let libraries = installed("glibc-2.17/sysroot/lib64");
        match self {
            Host::This | Host::Musl => Command::new(program),
            Host::Qemu(architecture, processor) => {
                let arguments = ["-cpu", processor, "-L", &format!("/usr/{architecture}-linux-gnu")];
                with(format!("qemu-{architecture}").as_ref(), &arguments, program)
            }
            Host::OldGlibc => {
                with(&libraries.join("ld-2.17.so"), &["--library-path", libraries.to_str().unwrap()], program)
            }
            Host::Wine => {
                static BOOT: Once = Once::new();
                BOOT.call_once(boot_wine);
                let mut command = wine("wine");
                command.arg(program.with_extension("exe"));
                command
            }
        }
    }
}

fn wine(program: &str) -> Command {
    let mut command = Command::new(program);
    // Wine would offer to download the last two, and its menus would land in the user's home.
    command
        .env("WINEDLLOVERRIDES", "winemenubuilder.exe,mscoree,mshtml=")
        .env("WINEPATH", "/usr/x86_64-w64-mingw32/lib");
    command.env("WINEPREFIX", installed("wine")).env("WINEDEBUG", "-all").env("WINELOADER", "/usr/lib/wine/wine64");
    command
}

/// Wine's services stay for a minute after their last program. Started by a test's own, they would hold its pipes.
fn boot_wine() {
    std::fs::create_dir_all(installed("wine")).unwrap();
    let lock = File::create(installed("wine/lock")).unwrap();
    lock.lock().unwrap();
    for (program, argument) in [("wineserver", "--persistent=60"), ("wine", "wineboot")] {
        let started =
            wine(program).arg(argument).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
        started.expect("Wine is installed");
    }
}

//! All that differs between the systems that libraries run on, as one row for each. The build script reads it too.

/// The form of objects and libraries, and so the flavour of lld.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Elf,
    Coff,
    /// With the system's number in a load command.
    MachO(u32),
    Wasm,
}

#[derive(Debug, PartialEq, Eq)]
pub struct System {
    /// What `--os` takes.
    pub name: &'static str,
    /// As users know it.
    pub title: &'static str,
    /// The first words of its triples. The first is the default.
    pub architectures: &'static [&'static str],
    /// The rest of its triples. LLVM gets `version` in place of the `#`.
    pub triple: &'static str,
    /// The oldest release that loads a library.
    pub version: &'static str,
    /// How other tools' triples go on after the vendor.
    pub aliases: &'static [&'static str],
    pub format: Format,
    /// Whether it keeps AArch64's `x18` for itself.
    pub reserves_x18: bool,
    /// Its file in `support/system`.
    pub source: &'static str,
    /// What a library loads, each with how the names of its functions start. The last has all the others.
    pub libraries: &'static [(&'static str, &'static str)],
    /// The version of their symbols. Linux has none, which glibc takes for the oldest, and musl's linker insists on.
    pub symbol_version: Option<&'static str>,
    pub link_flags: &'static [&'static str],
    /// The extension of a shared library, and of a static one.
    pub extensions: [&'static str; 2],
    /// Whether programs find a shared library by a name that lies inside it.
    pub needs_soname: bool,
    pub has_cuda: bool,
    /// The most weights that a library holds, in GiB.
    pub most_gibibytes: Option<usize>,
}

pub const LINUX: &System = &System {
    name: "linux",
    title: "Linux",
    architectures: &["x86_64", "aarch64"],
    triple: "unknown-linux-gnu",
    version: "",
    aliases: &["linux", "linux-gnu", "linux-musl"],
    format: Format::Elf,
    reserves_x18: false,
    source: "linux.c",
    // Before glibc 2.34 they were apart. musl takes each name for its own.
    libraries: &[("libpthread.so.0", "pthread_"), ("libdl.so.2", "dl"), ("libc.so.6", "")],
    symbol_version: None,
    link_flags: &[],
    extensions: ["so", "a"],
    needs_soname: false,
    has_cuda: true,
    most_gibibytes: None,
};

const ANDROID: &System = &System {
    name: "android",
    title: "Android",
    architectures: &["aarch64", "x86_64"],
    triple: "linux-android#",
    version: "24",
    aliases: &["linux-android"],
    reserves_x18: true,
    source: "android.c",
    libraries: &[("libc.so", "")],
    symbol_version: Some("LIBC"),
    link_flags: &["-zmax-page-size=16384", "-zcommon-page-size=16384"],
    needs_soname: true,
    has_cuda: false,
    ..*LINUX
};

const WINDOWS: &System = &System {
    name: "windows",
    title: "Windows",
    architectures: &["x86_64", "aarch64"],
    triple: "pc-windows-msvc",
    version: "",
    aliases: &["windows", "windows-msvc", "windows-gnu", "windows-gnullvm", "mingw32"],
    format: Format::Coff,
    reserves_x18: true,
    source: "windows.c",
    libraries: &[("KERNEL32.dll", "")],
    symbol_version: None,
    link_flags: &["/entry:support.entry"],
    extensions: ["dll", "lib"],
    needs_soname: true,
    has_cuda: true,
    most_gibibytes: Some(2),
};

const MACOS: &System = &System {
    name: "macos",
    title: "macOS",
    architectures: &["aarch64", "x86_64"],
    triple: "apple-macos#",
    // The first whose `sysctlbyname` tells of the dot product and of the fast cores.
    version: "12.0",
    aliases: &["darwin", "macos", "macosx"],
    format: Format::MachO(1),
    reserves_x18: true,
    source: "apple.c",
    libraries: &[("/usr/lib/libSystem.B.dylib", "")],
    symbol_version: None,
    link_flags: &[],
    extensions: ["dylib", "a"],
    needs_soname: true,
    has_cuda: false,
    most_gibibytes: Some(4),
};

const IOS: &System = &System {
    name: "ios",
    title: "iOS",
    architectures: &["aarch64"],
    triple: "apple-ios#",
    version: "15.0",
    aliases: &["ios"],
    format: Format::MachO(2),
    ..*MACOS
};

const IOS_SIMULATOR: &System = &System {
    name: "ios-simulator",
    title: "the iOS simulator",
    triple: "apple-ios#-simulator",
    aliases: &["ios-sim", "ios-simulator"],
    format: Format::MachO(7),
    ..*IOS
};

/// Browsers and Node.
pub const WEB: &System = &System {
    name: "web",
    title: "the web",
    architectures: &["wasm32"],
    triple: "unknown-unknown",
    aliases: &[],
    format: Format::Wasm,
    source: "web.c",
    libraries: &[],
    extensions: ["wasm", "wasm"],
    has_cuda: false,
    ..*LINUX
};

/// Firmware, with no system under it.
pub const NONE: &System = &System {
    name: "none",
    title: "a microcontroller",
    architectures: &["thumb"],
    triple: "unknown-none-eabi",
    aliases: &[],
    source: "none.c",
    libraries: &[],
    extensions: ["a", "a"],
    has_cuda: false,
    most_gibibytes: Some(1),
    ..*LINUX
};

/// Of those that share an extension, the first is the one that it implies.
pub const SYSTEMS: [&System; 8] = [LINUX, WINDOWS, MACOS, IOS, IOS_SIMULATOR, ANDROID, WEB, NONE];

impl System {
    /// The triple that specs have, and the one that LLVM gets.
    pub fn triples(&self, architecture: &str) -> [String; 2] {
        ["", self.version].map(|version| format!("{architecture}-{}", self.triple.replace('#', version)))
    }
}

/// What Apple's tools call an architecture.
pub fn apple_name(architecture: &str) -> &str {
    if architecture == "aarch64" { "arm64" } else { architecture }
}

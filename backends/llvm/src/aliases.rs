//! Reads the names that other tools have for a target: an architecture's aliases, and whole triples.

use coco::{Error, Result};

use crate::system::{NONE, SYSTEMS, System, WEB};

/// The target that each name of an architecture stands for.
const ARCHITECTURES: [(&str, &[&str]); 3] =
    [("x86-64", &["x86_64", "amd64", "x64"]), ("aarch64", &["aarch64", "arm64"]), ("cuda", &["nvptx64"])];

/// The core that each architecture of Arm's M profile stands for, with soft floats and with hard.
const CORES: [(&str, [&str; 2]); 5] = [
    ("thumbv6m", ["cortex-m0"; 2]),
    ("thumbv7m", ["cortex-m3"; 2]),
    ("thumbv7em", ["cortex-m4+nofp", "cortex-m4"]),
    ("thumbv8m.base", ["cortex-m23"; 2]),
    ("thumbv8m.main", ["cortex-m33+nodsp+nofp", "cortex-m33+nodsp"]),
];

/// What may follow any name for x86-64.
pub const AMX: &str = "+amx";

/// modelc's own name for a target, and the system if it is a triple. A triple of a system that no library runs on is an
/// error, and any other name passes.
pub fn canonical(name: &str) -> Result<(String, Option<&'static System>)> {
    if let Some(plain) = name.to_ascii_lowercase().strip_suffix(AMX) {
        return canonical(plain).map(|(name, system)| (name + AMX, system));
    }
    let lower = name.to_ascii_lowercase().replace("x86-64", "x86_64").replace("x86_64_", "x86_64-");
    // Containers write `linux/arm64`.
    let lower = lower.split_once('/').map_or(lower.clone(), |(system, rest)| format!("{rest}-{system}"));
    let words: Vec<&str> = lower.split('-').collect();
    match &words[..] {
        ["wasm" | "wasm32"] | ["wasm32", "unknown", "unknown"] => return Ok(("wasm".into(), Some(WEB))),
        ["wasm", ..] => return Ok((lower, Some(WEB))),
        ["cortex", core] if core.starts_with('m') => {
            return Ok((lower.replace("m0+", "m0plus+").trim_end_matches('+').into(), Some(NONE)));
        }
        [first, .., "none", floats @ ("eabi" | "eabihf")]
            if let Some((_, cores)) = CORES.iter().find(|row| row.0 == *first) =>
        {
            return Ok((cores[usize::from(*floats == "eabihf")].into(), Some(NONE)));
        }
        _ => {}
    }
    let Some(&(target, _)) = ARCHITECTURES.iter().find(|(_, names)| names.contains(&words[0])) else {
        return Ok((name.to_ascii_lowercase(), None));
    };
    match (target, &words[1..]) {
        (_, []) | ("cuda", [_, "cuda"]) => Ok((target.into(), None)),
        (_, [level]) if level.starts_with('v') => Ok((format!("{target}-{level}"), None)),
        (_, rest) => {
            system_of(rest).filter(|_| target != "cuda").map(|it| (target.into(), Some(it))).ok_or_else(|| {
                let systems = SYSTEMS.map(|system| system.name).join(", ");
                Error::usage(format!("modelc writes no code for {name:?}; its libraries run on {systems}"))
            })
        }
    }
}

/// From the words after the architecture. They may start with a vendor, and have a release, as `android24` does.
fn system_of(words: &[&str]) -> Option<&'static System> {
    let plain = |text: &str| text.replace(|letter: char| letter.is_ascii_digit() || letter == '.', "");
    let ends = [words, &words[1..]].map(|words| plain(&words.join("-")));
    SYSTEMS.into_iter().find(|system| system.aliases.iter().any(|alias| ends.contains(&plain(alias))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_tools_names_are_understood() {
        for (own, others) in [
            (
                "x86-64",
                "x86-64 x86_64 AMD64 x64 linux/amd64 x86_64-linux-gnu x86_64-unknown-linux-gnu x86_64-redhat-linux",
            ),
            ("x86-64-v3", "x86-64-v3 x86_64-v3 x86_64_v3"),
            ("aarch64", "AArch64 arm64 linux/arm64 aarch64-linux aarch64-none-linux-gnu"),
            ("cuda", "cuda nvptx64-nvidia-cuda"),
            ("wasm", "wasm WASM32 wasm32-unknown-unknown"),
            ("cortex-a53", "Cortex-A53"),
            ("cortex-m0plus", "Cortex-M0+ cortex-m0plus"),
            ("cortex-m4", "thumbv7em-none-eabihf thumbv7em-unknown-none-eabihf"),
            ("cortex-m4+nofp", "thumbv7em-none-eabi"),
        ] {
            others.split(' ').for_each(|other| assert_eq!(canonical(other).unwrap().0, own, "{other}"));
        }
    }

    #[test]
    fn a_triple_names_its_system_or_is_refused() {
        for (system, triples) in [
            ("linux", "linux/arm64 x86_64-unknown-linux-musl aarch64-alpine-linux-musl"),
            ("windows", "x86_64-pc-windows-gnu x86_64-w64-mingw32 aarch64-pc-windows-msvc windows/amd64"),
            ("macos", "arm64-apple-darwin23.1.0 x86_64-apple-macosx12.0"),
            ("ios", "aarch64-apple-ios"),
            ("ios-simulator", "aarch64-apple-ios-sim arm64-apple-ios17.0-simulator"),
            ("android", "aarch64-linux-android x86_64-unknown-linux-android24"),
        ] {
            triples.split(' ').for_each(|it| assert_eq!(canonical(it).unwrap().1.unwrap().name, system, "{it}"));
        }
        for triple in
            "x86_64-unknown-linux-gnux32 aarch64-none-elf aarch64-apple-ios-macabi x86_64-unknown-freebsd".split(' ')
        {
            assert!(canonical(triple).unwrap_err().message.contains("writes no code"), "{triple}");
        }
    }
}

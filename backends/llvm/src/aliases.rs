//! Reads the names that other tools have for a target: an architecture's aliases, and whole triples.

use coco::{Error, Result};

/// The target that each name of an architecture stands for.
const ARCHITECTURES: [(&str, &[&str]); 3] =
    [("x86-64", &["x86_64", "amd64", "x64"]), ("aarch64", &["aarch64", "arm64"]), ("cuda", &["nvptx64"])];

/// modelc's own name for a target. A triple of a system that no library runs on is an error, and any other name passes.
pub fn canonical(name: &str) -> Result<String> {
    let lower = name.to_ascii_lowercase().replace("x86-64", "x86_64").replace("x86_64_", "x86_64-");
    // Containers write `linux/arm64`.
    let words: Vec<&str> = lower.strip_prefix("linux/").unwrap_or(&lower).split('-').collect();
    let Some(&(target, _)) = ARCHITECTURES.iter().find(|(_, names)| names.contains(&words[0])) else {
        return Ok(name.to_ascii_lowercase());
    };
    match (target, &words[1..]) {
        (_, []) | ("cuda", [_, "cuda"]) => Ok(target.into()),
        (_, [level]) if level.starts_with('v') => Ok(format!("{target}-{level}")),
        ("x86-64" | "aarch64", ["linux"] | ["linux", "gnu"] | [_, "linux"] | [_, "linux", "gnu"]) => Ok(target.into()),
        _ => Err(Error::usage(format!("modelc writes no code for {name:?}; its libraries run on Linux with glibc"))),
    }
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
            ("cortex-a53", "Cortex-A53"),
        ] {
            others.split(' ').for_each(|other| assert_eq!(canonical(other).as_deref(), Ok(own), "{other}"));
        }
    }

    #[test]
    fn another_systems_triple_never_passes_for_linux() {
        let triples = "arm64-apple-darwin x86_64-pc-windows-gnu aarch64-linux-android x86_64-unknown-linux-musl \
                       x86_64-unknown-linux-gnux32 aarch64-none-elf";
        for triple in triples.split(' ') {
            assert!(canonical(triple).unwrap_err().message.contains("Linux with glibc"), "{triple}");
        }
    }
}

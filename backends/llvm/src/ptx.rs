//! The GPUs that PTX is written for, and the one module that a variant's kernels become.

use coco::spec::{Key, Spec};
use coco::{Error, Result};
use mim::Kernel;
use mim::program::KernelId;

pub const TRIPLE: &str = "nvptx64-nvidia-cuda";

/// Compute capability, version of PTX, and the multiprocessors that schedules are sized for. The version is the lowest
/// that has the capability and the instructions that kernels use, so that older drivers accept the module.
pub const GPUS: [(u32, u32, u64); 8] = [
    (75, 65, 40),
    (80, 70, 108),
    (86, 71, 82),
    (87, 74, 16),
    (89, 78, 128),
    (90, 78, 132),
    (100, 86, 148),
    (120, 87, 170),
];

/// The capability and the version of PTX.
pub fn versions(spec: &Spec) -> Result<(u32, u32)> {
    let row = GPUS.iter().find(|row| spec.capability() == Some(row.0)).ok_or_else(|| {
        let known = GPUS.map(|row| format!("sm_{}", row.0)).join(", ");
        Error::usage(format!("{} is {:?}, which is none of {known}", Key::Processor, spec.processor()))
    })?;
    Ok((row.0, row.1))
}

/// A kernel's name in the module, which profilers show.
pub fn symbol(id: KernelId, kernel: &Kernel) -> String {
    format!("k{}_{}", id.0, kernel.name)
}

/// Joins the modules that LLVM has written into one, without their comments.
pub fn join(spec: &Spec, modules: &[Vec<u8>]) -> Result<String> {
    let (capability, version) = versions(spec)?;
    let mut text = format!(".version {}.{}\n.target sm_{capability}\n.address_size 64\n", version / 10, version % 10);
    text += ".extern .shared .align 16 .b8 shared[];\n";
    let is_header = |line: &str| {
        [".version", ".target", ".address_size", ".extern .shared"].iter().any(|start| line.starts_with(start))
    };
    for module in modules {
        for line in String::from_utf8_lossy(module).lines().filter_map(|line| line.split("//").next()) {
            if !line.trim().is_empty() && !is_header(line) {
                text.extend([line.trim_end(), "\n"]);
            }
        }
    }
    Ok(text)
}

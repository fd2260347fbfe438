//! A library for the web: a module for each variant, and the scripts that load them.

pub(crate) mod module;
mod packing;
mod scripts;

use std::path::{Path, PathBuf};

pub use module::{is_our_module, weights_range};
pub use scripts::{Script, is_our_script, scripts};

/// Where the variant with relaxed SIMD lies, beside the module that every engine runs.
pub fn relaxed_module(module: &Path) -> PathBuf {
    module.with_extension("relaxed.wasm")
}

//! Machine code and libraries from mim.
//!
//! Each kernel becomes an LLVM module of its own, and the host program a module of tables. lld joins them with the
//! weights and with the C in `support`, which implements `modelc.h` by walking those tables. A GPU's kernels are
//! PTX text in the tables.

mod aliases;
mod block;
mod emit;
mod features;
mod header;
mod instruction_set;
mod library;
mod linker;
mod machine;
mod platform;
mod ptx;
mod system;
mod tables;
mod targets;
mod timing;
mod variant;
pub mod web;
mod weights;

pub use aliases::canonical;
pub use block::Block;
pub use header::{INTERFACE, Labels, header, is_our_header};
pub use library::{Cost, Options, assembly, link, link_timed, llvm_text, ptx_text};
pub use linker::{Kind, flash_bytes, import_library, is_our_archive};
pub use system::{Format, LINUX, NONE, SYSTEMS, System, WEB};
pub use targets::{check_device, processors, target_specs, targets};
pub use timing::{GPU_TIMER, TIMER};
pub use weights::SECTION as WEIGHTS_SECTION;

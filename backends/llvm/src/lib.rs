//! Machine code and libraries from mim.
//!
//! Each kernel becomes an LLVM module of its own, and the host program a module of tables. lld joins them with the
//! weights and with the C in `support`, which implements `modelc.h` by walking those tables. A GPU's kernels are
//! PTX text in the tables.

mod emit;
mod features;
mod header;
mod images;
mod library;
mod linker;
mod machine;
mod platform;
mod ptx;
mod spelling;
mod tables;
mod targets;
mod timing;
mod variant;

pub use header::{header, is_our_header};
pub use images::SECTION as WEIGHTS_SECTION;
pub use library::{Cost, Options, assembly, link, link_timed, llvm_text, ptx_text};
pub use linker::Kind;
pub use spelling::canonical;
pub use targets::{processors, target_specs, targets};
pub use timing::{GPU_TIMER, TIMER};

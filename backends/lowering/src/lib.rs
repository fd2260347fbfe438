//! What the schedules of every device share on the way from coco to mim: arranging an Eval's axes, writing its values
//! as statements, and the program that calls the kernels.

mod arrange;
mod buffers;
mod builder;
mod host;
pub mod nest;
mod pattern;
mod values;

pub use arrange::arrange;
pub use buffers::Buffers;
pub use builder::Builder;
pub use host::{Emitted, Job, world};
pub use pattern::Pattern;
pub use values::{Address, EvalAnalysis, Ramp, Values};

//! The pass manager, generic over the units that it runs on.
//!
//! Phases are registered by name in a [`Registry`]. A [`Pipeline`] names those to run, and a [`Manager`] runs it.
//!
//! ```
//! # use modelc_phase as phase;
//! use coco::Result;
//! use phase::{Context, Registry, Unit};
//!
//! fn register<U: Unit>(registry: &mut Registry) {
//!     let mut plugin = registry.plugin("demo");
//!     plugin.argument("loud", false, "Counts twice");
//!     plugin.phase("visit", "Counts the units", visit::<U>).option("weight", 1, "What each unit counts for");
//! }
//!
//! fn visit<U: Unit>(_unit: &mut U, cx: &mut Context) -> Result<bool> {
//!     let weight = cx.option::<u64>("weight")?;
//!     cx.count("visited", if cx.argument("loud")? { 2 * weight } else { weight });
//!     Ok(false)
//! }
//! ```

mod check;
mod context;
mod manager;
mod parameter;
mod pipeline;
mod registry;
mod run;
mod statistics;
mod unit;

pub use context::{Analysis, Context};
pub use manager::{Manager, Progress};
pub use pipeline::Pipeline;
pub use registry::{Phase, Plugin, Registered, Registry};
pub use run::catch_panic;
pub use statistics::{Statistics, Timing};
pub use unit::{Leaf, Unit};

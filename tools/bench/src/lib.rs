//! Times a library, each of its kernels, and the interpreters that it competes with.

mod benchmark;
mod latency;
mod peaks;
mod peers;
mod profile;
mod timeline;

pub use benchmark::{Benchmark, Outcome, PeerResult, Rounds, benchmark};
pub use latency::{Latency, Subject};
pub use peaks::Peaks;
pub use peers::{Peer, Workload};
pub use profile::{Bound, Kernel, Profile, Profiler};

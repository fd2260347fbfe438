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

/// Says who is at fault for a failure to load or run a library.
pub fn from_runtime(error: modelc_runtime::Error) -> coco::Error {
    match error.kind() {
        modelc_runtime::ErrorKind::BadArgument | modelc_runtime::ErrorKind::BadValue => {
            coco::Error::usage(error.to_string())
        }
        modelc_runtime::ErrorKind::Load => coco::Error::invalid(error.to_string()),
        _ => coco::Error::machine(error.to_string()),
    }
}

//! Times the library and its peers in alternating rounds, so that a change in the machine's load affects them all.

use std::time::Duration;

use coco::Result;
use serde::Serialize;

use crate::peers::Round;
use crate::{Latency, Peer, Subject, Workload};

/// How long to measure.
#[derive(Clone, Copy, Debug)]
pub struct Rounds {
    /// At least 1.
    pub count: usize,
    pub length: Duration,
}

/// The timings of all engines at one thread count.
#[derive(Clone, Debug, Serialize)]
pub struct Benchmark {
    pub threads: usize,
    pub modelc: Latency,
    pub peers: Vec<PeerResult>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PeerResult {
    pub name: &'static str,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Outcome {
    Timed {
        version: String,
        #[serde(flatten)]
        latency: Latency,
        /// Its median over modelc's.
        ratio: f64,
        distance: f64,
    },
    /// It does not read the model's format.
    Inapplicable {
        reason: String,
    },
    Missing {
        reason: String,
    },
    Failed {
        reason: String,
    },
}

/// Correct kernels of a quantised model can end this far apart. Past it, two engines are not doing the same work.
const MOST_DISTANCE: f64 = 0.25;

/// `against` has the peers to time as well, and what they run.
pub fn benchmark(
    subject: &Subject,
    against: Option<(&[Peer], &Workload)>,
    threads: usize,
    rounds: Rounds,
) -> Result<Benchmark> {
    let peers = against.iter().flat_map(|&(peers, workload)| peers.iter().map(move |&peer| (peer, workload)));
    let mut peers: Vec<_> = peers.map(|(peer, workload)| (peer, workload, unavailable(peer, workload))).collect();
    let mut modelc = subject.round(threads, rounds.length)?;
    for round in 1..=rounds.count {
        for (peer, workload, outcome) in &mut peers {
            let earlier = match outcome {
                None => None,
                Some(Outcome::Timed { latency, .. }) => Some(latency.clone()),
                Some(_) => continue,
            };
            *outcome = Some(judge(workload.round(*peer, threads, rounds.length), earlier));
        }
        if round < rounds.count {
            modelc = modelc.best(subject.round(threads, rounds.length)?);
        }
    }
    let result = |(peer, _, mut outcome): (Peer, _, Option<Outcome>)| {
        if let Some(Outcome::Timed { latency, ratio, .. }) = &mut outcome {
            *ratio = latency.median_seconds / modelc.median_seconds;
        }
        Some(PeerResult { name: peer.name(), outcome: outcome? })
    };
    Ok(Benchmark { threads, peers: peers.into_iter().filter_map(result).collect(), modelc })
}

/// The outcome of a peer that cannot start.
fn unavailable(peer: Peer, workload: &Workload) -> Option<Outcome> {
    if !peer.reads(workload.outline.format) {
        return Some(Outcome::Inapplicable { reason: format!("it does not read {} files", workload.outline.format) });
    }
    workload.python.require(&[peer.package()]).err().map(|error| Outcome::Missing { reason: error.message })
}

fn judge(round: Result<Round>, earlier: Option<Latency>) -> Outcome {
    let reason = match round {
        Err(error) => error.message,
        Ok(Round { distance: None, .. }) => "its outputs have other sizes than modelc's".into(),
        Ok(Round { distance: Some(distance @ ..=MOST_DISTANCE), latency, version }) => {
            let latency = earlier.into_iter().fold(latency, Latency::best);
            return Outcome::Timed { version, latency, ratio: f64::NAN, distance };
        }
        Ok(Round { distance: Some(distance), .. }) => {
            format!("its outputs are {distance:.2} from modelc's in relative L2 error; see `modelc diff`")
        }
    };
    Outcome::Failed { reason }
}

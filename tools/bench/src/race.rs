//! Lets the library and its peers take turns, so that a change in the machine's pace meets them all.

use std::time::Duration;

use coco::Result;
use serde::Serialize;

use crate::peers::Round;
use crate::{Course, Latency, Peer, Subject};

/// How long to measure.
#[derive(Clone, Copy, Debug)]
pub struct Rounds {
    /// At least 1.
    pub count: usize,
    pub length: Duration,
}

/// For one thread count.
#[derive(Clone, Debug, Serialize)]
pub struct Race {
    pub threads: usize,
    pub modelc: Latency,
    pub peers: Vec<Standing>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Standing {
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

/// `field` has the peers, and what they run.
pub fn race(subject: &Subject, field: Option<(&[Peer], &Course)>, threads: usize, rounds: Rounds) -> Result<Race> {
    let entrants = field.iter().flat_map(|&(peers, course)| peers.iter().map(move |&peer| (peer, course)));
    let mut entrants: Vec<_> = entrants.map(|(peer, course)| (peer, course, admit(peer, course))).collect();
    let mut modelc = subject.round(threads, rounds.length)?;
    for round in 1..=rounds.count {
        for (peer, course, outcome) in &mut entrants {
            let earlier = match outcome {
                None => None,
                Some(Outcome::Timed { latency, .. }) => Some(latency.clone()),
                Some(_) => continue,
            };
            *outcome = Some(judge(course.round(*peer, threads, rounds.length), earlier));
        }
        if round < rounds.count {
            modelc = modelc.best(subject.round(threads, rounds.length)?);
        }
    }
    let standing = |(peer, _, mut outcome): (Peer, _, Option<Outcome>)| {
        if let Some(Outcome::Timed { latency, ratio, .. }) = &mut outcome {
            *ratio = latency.median_seconds / modelc.median_seconds;
        }
        Some(Standing { name: peer.name(), outcome: outcome? })
    };
    Ok(Race { threads, peers: entrants.into_iter().filter_map(standing).collect(), modelc })
}

/// The outcome of a peer that cannot start.
fn admit(peer: Peer, course: &Course) -> Option<Outcome> {
    if !peer.reads(course.outline.format) {
        return Some(Outcome::Inapplicable { reason: format!("it does not read {} files", course.outline.format) });
    }
    course.python.require(&[peer.package()]).err().map(|error| Outcome::Missing { reason: error.message })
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

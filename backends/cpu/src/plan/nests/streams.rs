//! Chains as line buffers, where memory comes first: the fewest that bring the temporaries within a limit, or to
//! their least.

use coco::schedule::Nest;
use coco::{BagId, Function, Index, Uses, Work};
use lowering::nest::{Chain, Stream};
use rayon::prelude::*;

/// One way to run some instructions from a position on.
struct Way {
    length: usize,
    /// The bytes that are alive meanwhile.
    peak: i64,
    /// The work that runs row by row, which takes one thread and more code.
    streamed: f64,
    stream: Option<Stream>,
}

/// A temporary, with the first and last position at which it is alive.
struct Life {
    bag: BagId,
    bytes: i64,
    first: usize,
    last: usize,
}

pub fn nests(function: &mut Function, uses: &Uses, longest: usize, limit: i64) -> Vec<Nest> {
    let life = |bag: BagId| {
        let (first, last) = uses.live_range(function, bag)?;
        Some(Life { bag, bytes: function.transient_room(bag), first, last }).filter(|life| life.bytes > 0)
    };
    let (lives, length): (Vec<Life>, _) = (function.bag_ids().filter_map(life).collect(), function.body.len());
    let ways: Vec<_> = (0..length).into_par_iter().map(|start| ways(function, uses, &lives, start, longest)).collect();
    // For the instructions from each position on: their least peak, and then their least work within the limit.
    let mut peaks = vec![0; length + 1];
    for start in (0..length).rev() {
        peaks[start] = ways[start].iter().map(|way| way.peak.max(peaks[start + way.length])).min().unwrap_or(0);
    }
    let (limit, mut best) = (limit.max(peaks[0]), vec![(0.0, 0); length + 1]);
    for start in (0..length).rev() {
        let fitting = ways[start].iter().enumerate().filter(|(_, way)| way.peak <= limit);
        let totals = fitting.map(|(n, way)| (way.streamed + best[start + way.length].0, n));
        best[start] = totals.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::INFINITY, 0));
    }
    let (mut nests, mut start) = (Vec::new(), 0);
    while let Some(way) = ways.get(start).map(|ways| &ways[best[start].1]) {
        let nest = |stream: &Stream| Nest {
            works: vec![Work::Group(stream.group(function))],
            replaces: stream.positions.clone(),
        };
        nests.extend(way.stream.as_ref().map(nest));
        start += way.length;
    }
    nests
}

/// The instruction as it is, and each stream that starts with it.
fn ways(function: &Function, uses: &Uses, lives: &[Life], start: usize, longest: usize) -> Vec<Way> {
    let alive = |last: usize, locals: &[BagId]| -> i64 {
        let meeting =
            lives.iter().filter(|life| life.first <= last && life.last >= start && !locals.contains(&life.bag));
        meeting.fold(0, |bytes, life| bytes.saturating_add(life.bytes))
    };
    let way = |chain: &Chain| {
        let (stream, length, ranges) = (Stream::of(chain)?, chain.evals.len(), function.ranges());
        let locals: Vec<BagId> = chain.locals().into_iter().map(|n| chain.written(n)).collect();
        let streamed = chain.evals.iter().map(|eval| ranges.typical(&Index::product(&eval.axes())) as f64).sum();
        let peak = alive(start + length - 1, &locals).saturating_add(stream.bytes);
        (!locals.is_empty()).then_some(Way { length, peak, streamed, stream: Some(stream) })
    };
    let (mut ways, mut chain) =
        (vec![Way { length: 1, peak: alive(start, &[]), streamed: 0.0, stream: None }], Chain::new(function, uses));
    chain.has_windows = true;
    // A layer and the copy that pads it count as one.
    for position in (start..).take(2 * longest) {
        let mut closed = chain.clone();
        ways.extend(closed.close(position).and_then(|()| way(&closed)));
        if chain.extend(position).is_none() || chain.shared.is_empty() {
            break;
        }
        chain.shared.truncate(1);
        ways.extend(way(&chain));
    }
    ways
}

//! `unroll`: afterwards no loop asks for copies of its body.
//!
//! A loop with a constant count no greater than it asks for disappears. Any other runs that many copies in each trip,
//! and leaves a remainder. Offsets are normalised as they are rebuilt, so the copies share a base.

use coco::{Op, Result};
use phase::Context;

use super::rebuild::{Loop, Rebuild, Rewriter, rebuild};
use crate::{Kernel, Node, Stmt, ValueType};

pub(super) fn run(kernel: &mut Kernel, _: &mut Context) -> Result<bool> {
    Ok(rebuild(kernel, Unroll))
}

struct Unroll;

impl Rewriter for Unroll {
    fn for_loop(rebuild: &mut Rebuild<Self>, old: Loop, out: &mut Vec<Stmt>) {
        let factor = i64::from(old.unroll);
        match rebuild.trips(old) {
            _ if factor <= 1 => rebuild.keep_loop(old, out),
            Some(trips) if trips < 2 * factor => rebuild.copies(|rebuild| repeat(rebuild, old, old.start, trips, out)),
            trips => rebuild.copies(|rebuild| {
                let rest = whole_trips(rebuild, old, out);
                match trips {
                    Some(trips) => repeat(rebuild, old, rest, trips % factor, out),
                    None => rebuild.keep_loop(Loop { start: rest, unroll: 1, ..old }, out),
                }
            }),
        }
    }
}

/// Adds copies of the body for `count` values of the counter from `first` on.
fn repeat(rebuild: &mut Rebuild<Unroll>, old: Loop, first: Node, count: i64, out: &mut Vec<Stmt>) {
    for step in 0..count {
        let step = rebuild.nodes.int(step);
        let value = rebuild.nodes.apply(Op::Add, &[first, step]);
        rebuild.inline(old.body, Some((old.counter, value)), out);
    }
}

/// Adds the loop whose trips run all the copies, and gives the value of the old counter that follows it.
fn whole_trips(rebuild: &mut Rebuild<Unroll>, old: Loop, out: &mut Vec<Stmt>) -> Node {
    let nodes = &mut *rebuild.nodes;
    let (zero, factor, counter) = (nodes.int(0), nodes.int(old.unroll.into()), nodes.bound(ValueType::INDEX));
    let distance = nodes.apply(Op::Sub, &[old.end, old.start]);
    let trips = nodes.apply(Op::Max, &[distance, zero]);
    let end = nodes.apply(Op::FloorDiv, &[trips, factor]);
    let [first, rest] = [counter, end].map(|trip| {
        let done = nodes.apply(Op::Mul, &[trip, factor]);
        nodes.apply(Op::Add, &[done, old.start])
    });
    let mut body = Vec::new();
    repeat(rebuild, old, first, old.unroll.into(), &mut body);
    out.push(Stmt::For { counter, start: zero, end, unroll: 1, body });
    rest
}

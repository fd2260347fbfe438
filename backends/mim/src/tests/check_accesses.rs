//! The phase `check-accesses`.

use coco::{Op, Type};

use super::after;
use super::builder::{BYTES, kernel, memory};
use super::interpreter::interpret;
use crate::Def;

#[test]
fn checked_accesses_are_skipped_and_fault() {
    // The first buffer has 126 elements and slack for two more, and the second has 128.
    let run = |from: i64, into: i64, live: Option<i64>| {
        let unchecked = kernel(BYTES, |b| {
            b.0.buffers[0] =
                crate::Buffer { bytes: b.node(BYTES - 8), slack: 8, is_constant: false, is_looked_up: false };
            let lanes = live.map(|_| (0..4).map(|lane| b.op(Op::Lt, lane, Def::Size(2))).collect());
            let mask = lanes.map(|lanes| b.0.nodes.build(lanes));
            let value = b.load(Type::F32, 4, Def::Size(0), mask);
            b.store(Def::Size(1), value);
        });
        let outcome =
            interpret(&after("kernel(check-accesses)", &unchecked), memory(), &[from, into, live.unwrap_or(0)], [0, 1]);
        (outcome.fault, outcome.buffers[1].iter().filter(|&&byte| byte != 0).count() / 4)
    };
    for (from, into, live, expected) in [
        (0, 0, None, (false, 4)),
        (124, 124, None, (false, 4)),
        (125, 0, None, (true, 0)),
        (-1, 0, None, (true, 0)),
        (i64::MAX, 0, None, (true, 0)),
        (0, 125, None, (true, 0)),
        (0, -1, None, (true, 0)),
        (126, 0, Some(2), (false, 2)),
        (126, 0, Some(3), (true, 0)),
        (-1000, 0, Some(0), (false, 0)),
    ] {
        assert_eq!(run(from, into, live), expected, "{from} {into} {live:?}");
    }
}

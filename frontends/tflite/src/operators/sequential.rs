//! Operators that work through their elements in order: running totals, sorting and compaction.

use coco::{Op, Result, Type};
use ops::scan::{self, ScanMode};
use ops::{compaction, elementwise, ensure, selection, shape};

use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    One("CUMSUM", |g, n| {
        let (x, options) = (n.input(0)?, n.options.cumsum());
        let running = ScanMode { exclusive: options.exclusive(), reverse: options.reverse() };
        scan::cumulative(g, x, x.axis(g.integer(n.input(1)?, "the axis")?)?, Op::Add, running)
    }),
    Many("TOPK_V2", |g, n| {
        let (x, k) = (n.input(0)?, g.index(n.input(1)?, "k")?);
        let [values, positions] = selection::top_k(g, x, x.axis(-1)?, &k, true)?;
        Ok(vec![values, elementwise::cast(g, &positions, position_type(n)?)?])
    }),
    One("WHERE", |g, n| compaction::nonzero(g, n.input(0)?).and_then(|found| shape::transpose(g, &found, &[1, 0]))),
    Many("UNIQUE", |g, n| {
        let found = compaction::unique(g, n.input(0)?.expect_rank(1, "the input")?, None, false)?;
        Ok(vec![found.values, elementwise::cast(g, &found.numbers, position_type(n)?)?])
    }),
];

/// The stated type of the second result.
fn position_type(node: &Node) -> Result<Type> {
    let ty = node.result(1)?.element_type()?;
    ensure!(ty.is_integer(), "its indices have {ty} elements");
    Ok(ty)
}

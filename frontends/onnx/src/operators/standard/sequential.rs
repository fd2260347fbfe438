//! Operators that work through their elements in order: running totals, sorting, compaction and elimination.

use coco::{Index, Op, Result, Type};
use ops::nms::{self, Suppression, Threshold};
use ops::scan::{self, ScanMode};
use ops::{Graph, Tensor, compaction, determinant, selection};

use crate::file::decode::required;
use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    One("CumSum", |g, n| totals(g, n, Op::Add)),
    One("CumProd", |g, n| totals(g, n, Op::Mul)),
    Many("TopK", top),
    One("NonZero", |g, n| compaction::nonzero(g, n.input(0)?)),
    One("Compress", |g, n| compaction::compress(g, n.input(0)?, n.input(1)?, n.stated_int("axis")?)),
    Many("Unique", |g, n| {
        let found = compaction::unique(g, n.input(0)?, n.stated_int("axis")?, n.int("sorted", 1)? != 0)?;
        Ok(vec![found.values, found.firsts, found.numbers, found.counts])
    }),
    One("NonMaxSuppression", suppress),
    One("Det", |g, n| determinant::determinant(g, n.input(0)?)),
];

fn totals(graph: &mut Graph, node: &Node, op: Op) -> Result<Tensor> {
    let (x, running) =
        (node.input(0)?, ScanMode { exclusive: node.flag("exclusive")?, reverse: node.flag("reverse")? });
    scan::cumulative(graph, x, x.axis(graph.integer(node.input(1)?, "`axis`")?)?, op, running)
}

/// Input `n`, if it is there, which is one number and may depend on data.
pub fn size(graph: &Graph, node: &Node, n: usize, name: &str) -> Result<Option<Index>> {
    node.optional(n).map(|tensor| graph.index(tensor, &format!("`{name}`"))).transpose()
}

fn top(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let (x, k) = (node.input(0)?, size(graph, node, 1, "K")?.or(node.stated_int("k")?.map(Index::from)));
    Ok(selection::top_k(graph, x, x.axis(node.int("axis", -1)?)?, &required(k, "K")?, node.int("largest", 1)? != 0)?
        .into())
}

fn suppress(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let (mut boxes, limit) = (node.input(0)?.clone(), size(graph, node, 2, "max_output_boxes_per_class")?);
    let limit = limit.unwrap_or_default().greater(0).lesser(&boxes.expect_rank(3, "the boxes")?.shape[1]);
    if node.flag("center_point_box")? {
        boxes = nms::corners(graph, &boxes)?;
    }
    let zero = graph.scalar(Type::F32, 0.0)?;
    let (score, overlap) =
        (node.optional(4).map(Threshold::Above), Threshold::Above(node.optional(3).unwrap_or(&zero)));
    nms::suppress(graph, &boxes, node.input(1)?, &Suppression { limit, score, overlap, softness: None })?.table(graph)
}

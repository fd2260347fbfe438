//! Counts the n-grams of rows of integers.

use std::collections::BTreeMap;

use coco::index::map;
use coco::{Error, Expr, Index, Result, Scalar, Type};

use crate::graph::expr::{both, choose, either, equal, int64, less, max};
use crate::graph::subscript::{at, fetch, replacing};
use crate::graph::{Graph, Tensor};
use crate::{elementwise, slicing, sorting};

/// The longest n-gram, each of whose items is a comparison in one expression.
const LENGTH_LIMIT: usize = 64;

/// Replaces the last axis by `columns` counts, as `F32`. Each n-gram comes with one of the columns. Its items may lie
/// evenly spaced, with up to `skips` others between them.
pub fn count(graph: &mut Graph, x: &Tensor, grams: &[(&[i64], i64)], columns: i64, skips: i64) -> Result<Tensor> {
    let (axis, rank) = (x.axis(-1)?, x.rank());
    ensure!(x.ty.is_integer(), "the items have {} elements", x.ty);
    ensure!((0..i32::MAX.into()).contains(&skips), "{skips} skips are out of range");
    let shape = |last: i64| [&x.shape[..axis], &[last.into()]].concat();
    // Columns without an n-gram read the first count, which is zero.
    let mut counts = vec![graph.filled(&shape(1), 0.0_f32.into())?];
    let (mut sources, mut first) = (BTreeMap::new(), 1);
    for alike in grams.chunk_by(|a, b| a.0.len() == b.0.len()) {
        let mut sorted: Vec<&[i64]> = alike.iter().map(|(items, _)| *items).collect();
        sorted.sort_unstable();
        for (items, column) in alike {
            let source = first + sorted.partition_point(|other| other <= items) as i64;
            if sources.insert(*column, source).is_some() || items.len() > LENGTH_LIMIT {
                return Err(Error::unsupported(format!("n-grams share a column, or are longer than {LENGTH_LIMIT}")));
            }
        }
        counts.push(tally(graph, x, &sorted, skips)?);
        first += sorted.len() as i64 + 1;
    }
    let counts = slicing::concat(graph, &counts.iter().collect::<Vec<_>>(), -1)?;
    let mut table = graph.filled_bytes(Type::I64, &[columns], 0)?;
    for (column, source) in sources {
        table.as_chunks_mut().0[column as usize] = source.to_le_bytes();
    }
    let table = graph.constant(Type::I64, &[columns], table.into())?;
    let source = graph.load(&table, vec![Index::axis(axis)]);
    graph.compute(&shape(columns), fetch(&counts, replacing(map::identity(rank), axis, source)))
}

/// Replaces the last axis by the number of misses, and then the count of each n-gram. They are sorted, and of one
/// length. Of equal ones the last is counted.
fn tally(graph: &mut Graph, x: &Tensor, grams: &[&[i64]], skips: i64) -> Result<Tensor> {
    let (axis, number, length) = (x.rank() - 1, grams.len() as i64, grams[0].len() as i64);
    let table = graph.list(Type::I64, &[number, length], grams.concat().into_iter().map(Into::into))?;
    let (rows, extent) = (&x.shape[..axis], &x.shape[axis]);
    let spacings = if length == 1 { Index::ONE } else { extent.lesser(skips + 1) };
    let windows = [rows, &[spacings, extent.clone()]].concat();
    let place = |n: i64| Index::axis(axis + 1) + (Index::axis(axis) + 1) * n;
    // The table's item and the window's, from the last to the first.
    let pairs = |gram: Expr| {
        let item = |n| x.load_or([map::identity(axis), vec![place(n)]].concat(), Scalar::zero(x.ty), [axis]);
        Vec::from_iter((0..length).rev().map(|n| (at!(table, gram, Index::from(n)), item(n).cast(Type::I64))))
    };
    let passed = sorting::search(graph, &windows, &number.into(), |gram| {
        let earlier = |rest, (a, b): (Expr, Expr)| either(less(&a, &b), both(equal(a, b), rest));
        pairs(gram).into_iter().fold(Expr::constant(true), earlier)
    })?;
    let (passed, fits) = (graph.load_each(&passed), less(int64(place(length - 1)), int64(extent)));
    let nearest = pairs(max(passed.clone() - int64(1), int64(0)));
    let hit = nearest.into_iter().fold(fits, |hit, (a, b)| both(hit, equal(a, b)));
    let slots = graph.compute(&windows, choose(hit, passed, int64(0)))?;

    let zeros = graph.filled(&[rows, &[(number + 1).into()]].concat(), Scalar::zero(Type::I32))?;
    let counts = graph.variable_from(&zeros)?;
    let slot = replacing(map::identity(axis + 1), axis, graph.load_each(&slots));
    let more = fetch(&counts.0, slot.clone()) + Expr::number(Type::I32, 1.0);
    graph.ordered(counts.store(&windows, slot, more))?;
    let counts = graph.current(&counts)?;
    elementwise::cast(graph, &counts, Type::F32)
}

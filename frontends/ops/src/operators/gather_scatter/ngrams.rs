//! Counts the n-grams of rows of integers.

use coco::index::map;
use coco::{Error, Expr, Index, Op, Result, Scalar, Type};

use crate::graph::expr::{both, equal, less};
use crate::graph::subscript::{fetch, replacing};
use crate::graph::{Graph, Tensor};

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
    let mut sources = std::collections::BTreeMap::new();
    for alike in grams.chunk_by(|a, b| a.0.len() == b.0.len()) {
        let (number, length) = (alike.len() as i64, alike[0].0.len());
        for (_, column) in alike {
            if sources.insert(*column, sources.len() as i64 + 1).is_some() || length > LENGTH_LIMIT {
                return Err(Error::unsupported(format!("n-grams share a column, or are longer than {LENGTH_LIMIT}")));
            }
        }
        let items = alike.iter().flat_map(|(items, _)| items.iter().map(|&item| item.into()));
        let items = graph.list(Type::I64, &[number, length as i64], items)?;
        let place = |n: i64| Index::axis(rank + 1) + (Index::axis(rank) + 1) * n;
        let fits = less(Expr::index(place(length as i64 - 1)), Expr::index(x.shape[axis].clone()));
        let hit = (0..length as i64).fold(fits, |hit, n| {
            let item = x.load_or([map::identity(axis), vec![place(n)]].concat(), Scalar::zero(x.ty), [axis]);
            both(hit, equal(item.cast(Type::I64), graph.load(&items, vec![Index::axis(axis), n.into()])))
        });
        let spacings = if length == 1 { Index::ONE } else { x.shape[axis].lesser(skips + 1) };
        let reduction = vec![spacings, x.shape[axis].clone()];
        counts.push(graph.reduce(&shape(number), reduction, Op::Add, hit.cast(Type::I32), |sum| sum.cast(Type::F32))?);
    }
    let counts = crate::slicing::concat(graph, &counts.iter().collect::<Vec<_>>(), -1)?;
    let mut table = graph.filled_bytes(Type::I64, &[columns], 0)?;
    for (column, source) in sources {
        table.as_chunks_mut().0[column as usize] = source.to_le_bytes();
    }
    let table = graph.constant(Type::I64, &[columns], table.into())?;
    let source = graph.load(&table, vec![Index::axis(axis)]);
    graph.compute(&shape(columns), fetch(&counts, replacing(map::identity(rank), axis, source)))
}

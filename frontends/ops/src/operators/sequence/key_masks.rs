//! The masks of ONNX Runtime's fused attention. They add finite numbers to the scores, so a query of the padding, for
//! which no key counts, still gets an average of values.

use coco::{Expr, Index, Result, Scalar, Type};

use crate::graph::expr::{at_most, both, choose, differs, either, int64, less, number};
use crate::graph::{Graph, Tensor};
use crate::indexing::position;

pub struct KeyMask<'a> {
    /// Which keys count. A list holds each item's end; any other mask is positive for those that do.
    pub mask: Option<&'a Tensor>,
    /// What the others add to their scores.
    pub filter: f32,
    /// The position of the first query among the keys.
    pub past: &'a Index,
    /// Whether a query sees no key after its own. The last query sees them all, however many there are.
    pub causal: bool,
}

impl KeyMask<'_> {
    /// What to add to the scores of these queries and keys. It broadcasts to them, but has an element for each key.
    pub fn addend(&self, graph: &mut Graph, q: &Tensor, k: &Tensor) -> Result<Tensor> {
        let mut shape = [q.shape[0].clone(), Index::ONE, q.shape[2].clone(), k.shape[2].clone()];
        let mut value = Expr::number(q.ty.computed(), 0.0);
        if let Some(mask) = self.mask {
            value = choose(self.counts(graph, mask, &shape)?, value.clone(), number(&value, self.filter));
        }
        if self.causal {
            let (row, key) = (Index::axis(2), int64(Index::axis(3)));
            let hidden = both(less(int64(&row + self.past), key), less(int64(row + 1), int64(&shape[2])));
            value = choose(hidden, number(&value, f32::MIN), value);
        }
        for axis in [0, 2].into_iter().filter(|&axis| !value.uses_axis(axis)) {
            shape[axis] = Index::ONE;
        }
        graph.compute(&shape, value)
    }

    fn counts(&self, graph: &mut Graph, mask: &Tensor, [batch, _, queries, keys]: &[Index; 4]) -> Result<Expr> {
        const FAULT: &str = "the mask does not fit the queries and the keys";
        let [item, row, key] = [0, 2, 3].map(Index::axis);
        let at = match &mask.shape[..] {
            [length] => return between_bounds(graph, mask, length, batch),
            // One column stands for no mask.
            [_, columns] if columns.is(1) => return Ok(Expr::constant(true)),
            [_, columns] => graph.require_equal(columns, keys, FAULT).map(|()| vec![item, key])?,
            [_, rows, columns] => {
                graph.require_equal(rows, queries, FAULT)?;
                graph.require_equal(columns, keys, FAULT).map(|()| vec![item, row, key])?
            }
            // Megatron's mask has a row and a column for each position that there may ever be.
            [_, heads, rows, columns] => {
                graph.require_equal(heads, &Index::ONE, FAULT)?;
                graph.require_order(&(queries + self.past), rows, FAULT)?;
                graph.require_order(keys, columns, FAULT).map(|()| vec![item, Index::ZERO, row + self.past, key])?
            }
            _ => return Err(coco::Error::invalid(format!("the mask has shape {:?}", mask.shape))),
        };
        graph.require_equal(&mask.shape[0], batch, FAULT)?;
        Ok(less(int64(0), position(graph, mask, at)?))
    }
}

/// After the ends, the list may hold each item's start. Or else it may hold where each item's queries and keys would
/// lie without their padding, which has no effect on padded operands.
fn between_bounds(graph: &mut Graph, list: &Tensor, length: &Index, batch: &Index) -> Result<Expr> {
    const FAULT: &str = "the list of lengths does not fit the batch";
    let misses = [batch.clone(), batch * 2, batch * 3 + 2].map(|form| (length - &form).greater(form - length));
    graph.require_equal(&misses[0].lesser(&misses[1]).lesser(&misses[2]), &Index::ZERO, FAULT)?;
    graph.require_order(batch, length, FAULT)?;
    let (item, key) = (Index::axis(0), int64(Index::axis(3)));
    let early = less(&key, position(graph, list, vec![item.clone()])?);
    if graph.equal(length, batch) {
        return Ok(early);
    }
    let start = list.load_or(vec![item + batch], Scalar::zero(list.ty), [0]).cast(Type::I64);
    Ok(both(early, either(differs(int64(length), int64(batch * 2)), at_most(start, key))))
}

//! A choice between two bodies.

use coco::{Control, Dim, ErrorKind, Index, Relation, Result, Work};

use super::slot::{self, Slot};
use super::{Block, uses_first};
use crate::graph::{Graph, Tensor};

/// The results of `body(graph, true)` where the condition, which is 0 or 1, is 1, and otherwise of `body(graph,
/// false)`.
///
/// A body that is invalid for these shapes fails only the runs that take it. Where the bodies' results differ in
/// rank, the first with which the rest of the graph is valid is kept, and runs that take the other fail.
pub fn branch(
    graph: &mut Graph,
    condition: &Index,
    mut body: impl FnMut(&mut Graph, bool) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let condition = graph.canonical(condition);
    if let Some(known) = condition.fixed() {
        return body(graph, known != 0);
    }
    let outer = graph.function.dims.len();
    let mut arm = |graph: &mut Graph, taken: bool| {
        let guesses = std::mem::take(&mut graph.guesses);
        let arm = graph.guessing(|graph| {
            let mut block = Block::new(graph)?;
            let results = block.extend(graph, |graph| {
                ensure!(graph.assume(&(&condition - i64::from(taken)), Relation::Zero), "it is never taken");
                body(graph, taken)
            })?;
            Ok((block, results))
        });
        graph.guesses = guesses;
        arm
    };
    let yes = match arm(graph, true) {
        // The other is not tried in a block first, which would double the work at each link of a chain of choices.
        Err(error) if error.kind == ErrorKind::Invalid => {
            let results = graph.require_equal(&condition, &0.into(), &error.message).and_then(|()| body(graph, false));
            return results.map_err(|other| if other.kind == ErrorKind::Invalid { error } else { other });
        }
        yes => yes?,
    };
    let (taken, fault) = match arm(graph, false) {
        Err(error) if error.kind != ErrorKind::Invalid => return Err(error),
        Err(error) => (true, error.message),
        Ok(no) => {
            ensure!(yes.1.len() == no.1.len(), "its branches give {} and {} results", yes.1.len(), no.1.len());
            if yes.1.iter().zip(&no.1).all(|(a, b)| a.rank() == b.rank()) {
                return join(graph, condition, outer, [yes, no]);
            }
            let fault = "its branches give results of different ranks, and only the other one is compiled";
            (!graph.guesses.next(), fault.into())
        }
    };
    graph.require_equal(&condition, &i64::from(taken).into(), &fault)?;
    body(graph, taken)
}

/// Emits both blocks, and passes their results out through variables.
fn join(graph: &mut Graph, condition: Index, outer: usize, arms: [(Block, Vec<Tensor>); 2]) -> Result<Vec<Tensor>> {
    let [(mut first, yes), (mut second, no)] = arms;
    let mut slots = Vec::new();
    // Axes that have the same pair of extents get one dimension, so that they are known to be equal.
    let mut dims: Vec<((&Index, &Index), usize)> = Vec::new();
    for (a, b) in yes.iter().zip(&no) {
        ensure!(a.ty == b.ty, "its branches give {} and {} elements", a.ty, b.ty);
        let (mut shape, mut changing) = (a.shape.clone(), Vec::new());
        for (axis, pair) in a.shape.iter().zip(&b.shape).enumerate() {
            if uses_first(pair.0, outer) && second.extend(graph, |graph| Ok(graph.equal(pair.0, pair.1)))? {
                continue;
            }
            if uses_first(pair.1, outer) && first.extend(graph, |graph| Ok(graph.equal(pair.0, pair.1)))? {
                shape[axis] = pair.1.clone();
                continue;
            }
            let dim = dims.iter().find(|(other, _)| *other == pair).map(|&(_, dim)| dim).unwrap_or_else(|| {
                let least = first.ranges.bounds(pair.0).0.min(second.ranges.bounds(pair.1).0);
                let dim = graph.dimension(least.clamp(0, Dim::LIMIT), Dim::LIMIT);
                dims.push((pair, dim));
                dim
            });
            changing.push((axis, dim));
        }
        slots.push((a.object != b.object).then(|| Slot::new(graph, a.ty, &shape, changing)));
    }
    for (block, results) in [(&mut first, &yes), (&mut second, &no)] {
        block.extend(graph, |graph| {
            let extents = slot::write(graph, &slots, results)?;
            graph.set(&extents)
        })?;
    }
    first.emit(graph, Control::If(condition));
    second.emit(graph, Control::Else);
    graph.emit(Work::Control(Control::End));
    slot::read(graph, &slots, &yes)
}

#[cfg(test)]
mod tests {
    use coco::Error;

    use super::*;

    #[test]
    fn a_chain_of_invalid_bodies_translates_the_valid_one_once() {
        fn chain(graph: &mut Graph, links: usize, translations: &mut usize) -> Result<Vec<Tensor>> {
            if links == 0 {
                *translations += 1;
                return Ok(Vec::new());
            }
            let condition = Index::dim(graph.dimension(0, 1));
            branch(graph, &condition, |graph, taken| match taken {
                true => Err(Error::invalid("its shapes do not fit")),
                false => chain(graph, links - 1, translations),
            })
        }
        let (mut graph, mut translations) = (Graph::default(), 0);
        chain(&mut graph, 10, &mut translations).unwrap();
        assert_eq!(translations, 1);
    }
}

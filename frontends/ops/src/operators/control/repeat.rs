//! Loops, with carried values whose shapes may change and with results that are stacked step by step.

use coco::index::map;
use coco::{Control, Dim, Error, Index, Relation, Result, Work};

use super::slot::{self, Slot};
use super::{Block, uses_first};
use crate::graph::{Graph, Tensor};

/// When a loop ends.
pub struct Trips {
    /// The most steps. Below zero it counts as zero.
    pub limit: Option<Index>,
    /// Whether the first step runs: 0 or 1.
    pub enter: Index,
}

impl Trips {
    pub fn at_most(count: &Index) -> Trips {
        Trips { limit: Some(count.clone()), enter: Index::ONE }
    }
}

/// What one step gives.
pub struct Step {
    /// Whether another step follows: 0 or 1.
    pub proceed: Index,
    pub carried: Vec<Tensor>,
    /// Each has the same shape at every step.
    pub stacked: Vec<Tensor>,
}

/// What is assumed to change of a carried value. `None` if the value never does, and otherwise which of its extents
/// vary.
type Change = Option<Vec<Option<Varying>>>;

#[derive(Clone, Copy, PartialEq)]
struct Varying {
    /// Axes of one class are equal at every step.
    class: usize,
    least: i64,
}

/// Runs `body` with the step's number and the carried values. It gives the last of those, then the stacked results
/// along a new first axis.
///
/// Nothing is taken to change until a translation of the body shows that it does, so what stays fixed is compiled as
/// fixed, and extents that grow together stay equal.
pub fn repeat(
    graph: &mut Graph,
    trips: &Trips,
    initial: &[Tensor],
    mut body: impl FnMut(&mut Graph, &Index, Vec<Tensor>) -> Result<Step>,
) -> Result<Vec<Tensor>> {
    let limit = trips.limit.as_ref().map_or(Dim::LIMIT.into(), |limit| limit.greater(0).lesser(Dim::LIMIT));
    let limit = graph.canonical(&(limit * &trips.enter));
    let (mut changes, guesses): (Vec<Change>, _) = (vec![None; initial.len()], graph.guesses.position());
    loop {
        graph.guesses.rewind(guesses);
        let outer = graph.function.dims.len();
        let counter = graph.dimension(0, graph.ranges.bounds(&limit).1.clamp(2, Dim::LIMIT));
        let slots = slots(graph, initial, &changes);
        let mut block = Block::new(graph)?;
        let (step, next) = block.extend(graph, |graph| {
            // A loop that never runs is translated all the same, for the types of its results.
            graph.assume(&(limit.greater(1) - Index::dim(counter) - 1), Relation::NotNegative);
            let carried = slot::read(graph, &slots, initial)?;
            let step = body(graph, &Index::dim(counter), carried.clone())?;
            let next = widened(graph, &changes, initial, &carried, &step.carried)?;
            Ok((step, next))
        })?;
        if next == changes {
            let counted = trips.limit.is_some() && step.proceed.is(1);
            return Loop { limit, counted, counter, outer, slots, block }.emit(graph, initial, step);
        }
        changes = next;
    }
}

/// Runs `body` this many times, with the step's number and the values that the step before gave.
pub(crate) fn times(
    graph: &mut Graph,
    count: &Index,
    start: &[Tensor],
    mut body: impl FnMut(&mut Graph, &Index, &[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    match count.fixed() {
        Some(0) => Ok(start.to_vec()),
        Some(1) => body(graph, &Index::ZERO, start),
        _ => repeat(graph, &Trips::at_most(count), start, |graph, step, carried| {
            Ok(Step { proceed: Index::ONE, carried: body(graph, step, &carried)?, stacked: Vec::new() })
        }),
    }
}

fn slots(graph: &mut Graph, initial: &[Tensor], changes: &[Change]) -> Vec<Option<Slot>> {
    let mut dims = std::collections::BTreeMap::new();
    let mut slot = |value: &Tensor, axes: &[Option<Varying>]| {
        let varying = axes.iter().enumerate().filter_map(|(axis, varying)| Some((axis, (*varying)?)));
        let mut dim =
            |each: Varying| *dims.entry(each.class).or_insert_with(|| graph.dimension(each.least, Dim::LIMIT));
        let changing = varying.map(|(axis, each)| (axis, dim(each))).collect();
        Slot::new(graph, value.ty, &value.shape, changing)
    };
    initial.iter().zip(changes).map(|(value, change)| Some(slot(value, change.as_ref()?))).collect()
}

/// Adds the changes that one step from `before` to `after` shows. Classes only split, and least extents only fall from
/// 1 to 0, so this reaches a fixed point.
fn widened(
    graph: &Graph,
    changes: &[Change],
    initial: &[Tensor],
    before: &[Tensor],
    after: &[Tensor],
) -> Result<Vec<Change>> {
    ensure!(after.len() == initial.len(), "its body takes {} values and gives {}", initial.len(), after.len());
    let (mut classes, mut widened) = (Vec::new(), Vec::new());
    for (((change, initial), before), after) in changes.iter().zip(initial).zip(before).zip(after) {
        ensure!(before.ty == after.ty, "a carried value changes from {} to {} elements", before.ty, after.ty);
        if before.rank() != after.rank() {
            let ranks = format!("from {} to {}", before.rank(), after.rank());
            return Err(Error::unsupported(format!("the rank of a carried value cannot change, as here {ranks}")));
        }
        let mut axis = |axis: usize| {
            let (old, next) = (change.as_ref().and_then(|axes| axes[axis]), &after.shape[axis]);
            if old.is_none() && graph.equal(&before.shape[axis], next) {
                return None;
            }
            let key = (old.map(|old| old.class), initial.shape[axis].clone(), graph.canonical(next));
            let class = classes.iter().position(|other| *other == key).unwrap_or_else(|| {
                classes.push(key);
                classes.len() - 1
            });
            let filled =
                initial.shape[axis].fixed().is_some_and(|first| first > 0) && graph.ranges.less(&0.into(), next);
            Some(Varying { class, least: old.map_or(1, |old| old.least).min(filled.into()) })
        };
        widened.push(
            (change.is_some() || before.object != after.object).then(|| (0..after.rank()).map(&mut axis).collect()),
        );
    }
    Ok(widened)
}

/// A loop whose body is translated.
struct Loop {
    limit: Index,
    /// Whether it takes exactly `limit` steps.
    counted: bool,
    counter: usize,
    /// How many dimensions there were before it.
    outer: usize,
    slots: Vec<Option<Slot>>,
    block: Block,
}

/// Where one stacked result collects.
enum Stack {
    /// Its size is known on entry, so each step writes its row in place.
    Sized(crate::Variable),
    /// Its room doubles when it is full.
    Growing(Slot),
}

impl Loop {
    fn emit(mut self, graph: &mut Graph, initial: &[Tensor], step: Step) -> Result<Vec<Tensor>> {
        let (counter, going) = (Index::dim(self.counter), (!step.proceed.is(1)).then(|| graph.dimension(0, 1)));
        let mut extents = slot::write(graph, &self.slots, initial)?;
        let stacks = step.stacked.iter().map(|row| self.stack(graph, row, &mut extents)).collect::<Result<Vec<_>>>()?;
        extents.extend([(self.counter, Index::ZERO)].into_iter().chain(going.map(|going| (going, Index::ONE))));
        graph.set(&extents)?;

        self.block.extend(graph, |graph| {
            let mut extents = slot::write(graph, &self.slots, &step.carried)?;
            for (stack, row) in stacks.iter().zip(&step.stacked) {
                extents.extend(stack.push(graph, &counter, row)?);
            }
            extents.extend([(self.counter, &counter + 1)].into_iter().chain(going.zip(Some(step.proceed))));
            graph.set(&extents)
        })?;
        graph.emit(Work::Control(Control::Loop));
        let over = (&counter + 1 - &self.limit).greater(0) + going.map_or(Index::ZERO, |going| -Index::dim(going) + 1);
        self.block.emit(graph, Control::Break(over));
        graph.emit(Work::Control(Control::End));

        let mut results = slot::read(graph, &self.slots, initial)?;
        for stack in &stacks {
            results.push(match stack {
                Stack::Sized(rows) => {
                    let mut shape = rows.shape().to_vec();
                    shape[0] = if self.counted { self.limit.clone() } else { counter.clone() };
                    graph.view(&rows.0, &shape, map::identity(shape.len()))?
                }
                Stack::Growing(slot) => slot.read(graph)?,
            });
        }
        Ok(results)
    }

    /// An empty stack for such rows. It adds the dimensions to set before the loop.
    fn stack(&self, graph: &mut Graph, row: &Tensor, extents: &mut Vec<(usize, Index)>) -> Result<Stack> {
        /// The most bytes that are set aside for steps which may never run.
        const SPARE: i64 = 1 << 24;
        let mut shape = [std::slice::from_ref(&self.limit), &row.shape].concat();
        let inner: Vec<usize> = (1..shape.len()).filter(|&axis| !uses_first(&shape[axis], self.outer)).collect();
        let small = graph.ranges.bounds(&(Index::product(&shape) * row.ty.bytes() as i64)).1 <= SPARE;
        if inner.is_empty() && (self.counted || small) {
            return Ok(Stack::Sized(graph.storage(row.ty, shape)));
        }
        let changing: Vec<_> =
            [0].into_iter().chain(inner).map(|axis| (axis, graph.dimension(0, Dim::LIMIT))).collect();
        extents.extend(changing.iter().map(|&(_, dim)| (dim, Index::ZERO)));
        shape[0] = Index::ZERO;
        let slot = Slot::new(graph, row.ty, &shape, changing);
        slot.clear(graph)?;
        Ok(Stack::Growing(slot))
    }
}

impl Stack {
    /// Adds the row of this step, and gives the dimensions to set after it.
    fn push(&self, graph: &mut Graph, step: &Index, row: &Tensor) -> Result<Vec<(usize, Index)>> {
        let axes = map::identity(row.rank());
        match self {
            Stack::Sized(rows) => {
                graph.copy(&row.shape, (row, &axes), (&rows.0, &[std::slice::from_ref(step), &axes].concat()));
                Ok(Vec::new())
            }
            Stack::Growing(slot) => {
                let (count, extents) = slot.shape().split_first().expect("a stack has an axis of steps");
                for (old, new) in extents.iter().zip(&row.shape) {
                    let difference = (old - new) * count.lesser(1);
                    graph.require_equal(&difference, &Index::ZERO, "a stacked result changes its shape")?;
                }
                slot.append(graph, row)
            }
        }
    }
}

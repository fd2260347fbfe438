//! Checks, for one binding of the open dimensions, that accesses stay in bounds, and that temporaries are written once
//! and before they are read.

use super::points::{Point, Space};
use super::{each_instr, ensure};
use crate::expr::{Access, Guard};
use crate::index::{Var, map};
use crate::{BagId, Eval, Expr, Function, Index, Instr, Result, Role, Shuffle, Work};

/// Up to this size, a bag's writes are tracked for each element. In larger bags they are only counted.
const MOST_FOLLOWED: i64 = 256;

/// The most tiles to enumerate when counting writes, where tiles differ in size.
const MOST_COUNTED: i64 = 1024;

pub(super) fn check(function: &Function, dims: &[i64]) -> Result<()> {
    let origin = Point::new(dims);
    let written = function.bags.iter().map(|bag| {
        let size = bag.shape.iter().fold(1_i64, |size, extent| size.saturating_mul(origin.of(extent)));
        let tracked = matches!(bag.role, Role::Output | Role::Temporary | Role::Local);
        let followed = tracked && bag.role != Role::Local && size <= MOST_FOLLOWED;
        Written { size, count: tracked.then_some(0), marks: followed.then(|| vec![false; size as usize]) }
    });
    let mut checker = Checker { function, written: written.collect(), origin };
    // What runs after a control marker, and with which sizes, depends on data.
    let marker = function.body.iter().position(|instr| matches!(instr.work, Work::Control(_)));
    each_instr(
        function,
        |position, instr| if marker.is_none_or(|end| position < end) { checker.instr(instr) } else { Ok(()) },
    )?;
    let has_room = |bag| function.carried().any(|(carry, [_, output])| output.bag == bag && carry.growth.is_some());
    for port in function.outputs.iter().filter(|port| marker.is_none() && !has_room(port.bag)) {
        let Written { size, count, .. } = checker.written[port.bag.0];
        ensure!(count.is_none_or(|count| count == size), "not all of output {:?} is written", port.name);
    }
    Ok(())
}

/// What has been written of a bag so far.
struct Written {
    size: i64,
    /// The elements written. `None` if unknown, or if the bag's role makes it irrelevant.
    count: Option<i64>,
    marks: Option<Vec<bool>>,
}

struct Checker<'a> {
    function: &'a Function,
    origin: Point,
    written: Vec<Written>,
}

fn space<'a>(
    outer: &[(Var, &'a Index)],
    var: fn(usize) -> Var,
    extents: impl IntoIterator<Item = &'a Index>,
) -> Space<'a> {
    outer.iter().copied().chain(extents.into_iter().enumerate().map(|(n, extent)| (var(n), extent))).collect()
}

impl Checker<'_> {
    fn instr(&mut self, instr: &Instr) -> Result<()> {
        let function = self.function;
        match &instr.work {
            Work::Copy { from, into } => {
                let (from, into) = (&function[*from], &function[*into]);
                let same = from.shape.iter().zip(&into.shape).all(|(a, b)| self.origin.of(a) == self.origin.of(b));
                ensure!(same, "it copies {:?} into {:?}", from.shape, into.shape);
                let space = space(&[], Var::Axis, &into.shape);
                self.read(&space, from.bag, &from.map, &[])?;
                self.write(&space, into.bag, &into.map)
            }
            Work::Shuffle(shuffle) => self.shuffle(shuffle),
            Work::Eval(eval) | Work::Ordered(eval) => self.eval(eval, &[]),
            Work::Control(_) => Ok(()),
            Work::Group(group) => {
                let counters = group.counters();
                group.evals.iter().enumerate().try_for_each(|(n, eval)| {
                    let around: Space = group.around(n).into_iter().map(|n| (Var::Tile(n), &counters[n])).collect();
                    self.eval(eval, &around)
                })
            }
        }
    }

    fn shuffle(&mut self, shuffle: &Shuffle) -> Result<()> {
        let sizes = (self.written[shuffle.into.0].size, self.written[shuffle.from.0].size);
        for (into, from) in &shuffle.table {
            ensure!((0..sizes.0).contains(into) && (0..sizes.1).contains(from), "{into} <- {from} is out of bounds");
        }
        if !shuffle.table.is_empty() {
            // Irregular pairs override the pieces, so writes can't be summed.
            self.written[shuffle.into.0] = Written { size: sizes.0, count: None, marks: None };
        }
        for piece in &shuffle.pieces {
            let space = space(&[], Var::Axis, piece.spans.iter().map(|span| &span.count));
            self.read(&space, shuffle.from, &piece.source, &[])?;
            self.write(&space, shuffle.into, &piece.destination())?;
        }
        Ok(())
    }

    fn eval(&mut self, eval: &Eval, tiles: &[(Var, &Index)]) -> Result<()> {
        let outside = space(tiles, Var::Axis, &eval.extents);
        let inside = space(tiles, Var::Axis, eval.extents.iter().chain(&eval.reduction));
        let inits = eval.accumulators.iter().map(|each| &each.init);
        let once = Expr::parts_of(inits.chain([&eval.value]).chain(&eval.condition));
        let once = once.into_iter().filter_map(Expr::as_load).map(|load| (load, &outside));
        for (load, axes) in once.chain(eval.update_loads().into_iter().map(|load| (load, &inside))) {
            let space = space(axes, Var::Lookup, load.lookups.iter().map(|lookup| &lookup.extent));
            let (bag, coordinates) = self.locate(&space, &load.access, &load.guards)?;
            self.read(&space, bag, &coordinates, &load.guards)?;
        }
        let outside = space(&outside, Var::Lookup, eval.lookups.iter().map(|lookup| &lookup.extent));
        let (bag, coordinates) = self.locate(&outside, &eval.store, &[])?;
        // Such an Eval may store to an element that another has.
        if self.function[bag].role == Role::Local || eval.is_fallback() {
            self.bounds(&outside, bag, &coordinates, &self.function[bag].shape, &[])?;
            let written = &mut self.written[bag.0];
            if written.count == Some(0) {
                (written.count, written.marks) = (None, None);
            }
            return Ok(());
        }
        self.write(&outside, bag, &coordinates)
    }

    /// The bag and the coordinates there of an access, which must lie within its object.
    fn locate(&self, space: &Space, access: &Access, guards: &[Guard]) -> Result<(BagId, Vec<Index>)> {
        let object = &self.function[access.object];
        if self.function.is_whole(access.object) {
            return Ok((object.bag, access.indices.clone()));
        }
        self.bounds(space, object.bag, &access.indices, &object.shape, guards)?;
        Ok((object.bag, self.function.coordinates(access)))
    }

    fn bounds(
        &self,
        space: &[(Var, &Index)],
        bag: BagId,
        indices: &[Index],
        shape: &[Index],
        guards: &[Guard],
    ) -> Result<()> {
        let mut origin = self.origin.clone();
        for (index, extent) in indices.iter().zip(shape) {
            let limit = origin.of(extent);
            origin.corners(space, &|var| index.uses(var) || matches!(var, Var::Tile(_)), &mut |point| {
                let fine = (0..limit).contains(&point.of(index)) || !passes(guards, point);
                ensure!(fine, "in an access to b{}, `{index}` leaves 0..{limit} at {point}", bag.0);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn read(&self, space: &Space, bag: BagId, coordinates: &[Index], guards: &[Guard]) -> Result<()> {
        let (shape, written) = (&self.function[bag].shape, &self.written[bag.0]);
        self.bounds(space, bag, coordinates, shape, guards)?;
        let looks_up = space.iter().any(|(var, _)| matches!(var, Var::Lookup(_)));
        let marks = written.marks.as_ref().filter(|_| written.count != Some(written.size) && !looks_up);
        if written.count != Some(0) && marks.is_none() {
            return Ok(());
        }
        let number = map::flatten(coordinates, shape);
        self.origin.clone().corners(space, &|var| number.uses(var), &mut |point| {
            let marked = marks.is_some_and(|marks| marks.get(point.of(&number) as usize) == Some(&true));
            ensure!(marked || !passes(guards, point), "b{} is read before it is written at {point}", bag.0);
            Ok(())
        })
    }

    fn write(&mut self, space: &[(Var, &Index)], bag: BagId, coordinates: &[Index]) -> Result<()> {
        let shape = &self.function[bag].shape;
        self.bounds(space, bag, coordinates, shape, &[])?;
        let (written, points) = (&mut self.written[bag.0], self.origin.count(space, MOST_COUNTED));
        written.count = written.count.zip(points).map(|(count, points)| count.saturating_add(points));
        ensure!(written.count.is_none_or(|count| count <= written.size), "b{} has elements written twice", bag.0);
        written.marks.take_if(|_| written.count.is_none());
        // An empty space may still have huge outer axes, so it is not walked.
        let Some(marks) = written.marks.as_mut().filter(|_| points != Some(0)) else { return Ok(()) };
        let number = map::flatten(coordinates, shape);
        self.origin.everywhere(space, &mut |point| {
            let fresh = marks.get_mut(point.of(&number) as usize).map(|mark| !std::mem::replace(mark, true));
            ensure!(fresh.is_some(), "a write leaves b{} at {point}", bag.0);
            ensure!(fresh == Some(true), "an element of b{} is written again at {point}", bag.0);
            Ok(())
        })
    }
}

fn passes(guards: &[Guard], point: &Point) -> bool {
    guards.iter().all(|guard| (0..point.of(&guard.extent)).contains(&point.of(&guard.index)))
}

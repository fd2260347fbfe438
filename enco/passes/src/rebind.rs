//! Makes an object a view of another bag, and judges whether that would slow its readers.

use coco::expr::Load;
use coco::index::{Func, Var, map};
use coco::{BagId, Control, Eval, Function, Index, Instr, Object, ObjectId, Ranges, Uses, Work};

/// The object as seen in `bag`, whose coordinates `map` gives in terms of those of its present bag.
pub fn moved(function: &Function, object: ObjectId, bag: BagId, map: &[Index]) -> Object {
    let object = &function[object];
    let map = function.ranges().with_axes(&object.shape).simplify_all(&map::apply(map, &object.map));
    Object { bag, map, ..object.clone() }
}

/// Whether the bag holds at `end` what it held at `start`, so that a read may move from the one to the other.
pub fn unchanged(function: &Function, uses: &Uses, bag: BagId, start: usize, end: usize) -> bool {
    let resizes = |instr: &Instr| match &instr.work {
        Work::Control(Control::Define { dims, .. }) => dims.iter().any(|&n| function[bag].bytes().uses(Var::Dim(n))),
        _ => false,
    };
    !function[bag].role.is_mutable()
        || !uses.written_between(bag, start, end) && !function.body[start..=uses.span(start, end).1].iter().any(resizes)
}

/// The objects of each bag.
pub fn objects_by_bag(function: &Function) -> Vec<Vec<ObjectId>> {
    let mut objects = vec![Vec::new(); function.bags.len()];
    function.object_ids().for_each(|object| objects[function[object].bag.0].push(object));
    objects
}

/// Whether the instruction's reductions keep their affine addresses and unit strides if `object` becomes `new`. Loads
/// outside a reduction run once for each result, so for them any address is cheaper than a copy.
pub fn is_profitable(function: &Function, reader: &Instr, object: ObjectId, new: &Object) -> bool {
    let outer = reader.ranges(function);
    let keeps = |eval: &Eval, load: &Load| {
        let ranges = eval.ranges(&outer);
        let before = ranges.simplify(&function.offset(&load.access));
        let after = ranges.simplify(&function[new.bag].offset(&map::apply(&new.map, &load.access.indices)));
        let unit = |offset: &Index, axis: usize| offset.stride(Var::Axis(axis)).is_some_and(|stride| stride.is(1));
        // Until layouts are chosen, any axis can still be given unit stride.
        let settled = function.bag_of(object).layout.is_some();
        let strides = (0..ranges.axes.len()).all(|axis| !settled || !unit(&before, axis) || unit(&after, axis));
        strides && irregular_calls(&after, eval, &ranges) <= irregular_calls(&before, eval, &ranges)
    };
    let suits = |eval: &Eval| {
        eval.update_loads().into_iter().filter(|load| load.access.object == object).all(|load| keeps(eval, load))
    };
    map::is_simple(&new.map) && (function[new.bag].constant().is_some() || reader.evals().iter().all(suits))
}

/// Counts the `div`, `mod`, `min` and `max` terms that depend on axes, except those that splitting a reduction axis
/// removes, and those that only repeat a contraction's matrices, as for heads that share their keys.
fn irregular_calls(offset: &Index, eval: &Eval, ranges: &Ranges) -> usize {
    let is_batch = |axis: usize| eval.is_contraction() && eval.factors().iter().flatten().all(|it| it.uses_axis(axis));
    let mut count = 0;
    offset.for_each_call(&mut |func, a, b| {
        let used: Vec<usize> = (0..ranges.axes.len()).filter(|&axis| a.uses_axis(axis) || b.uses_axis(axis)).collect();
        count += usize::from(match used[..] {
            [] => false,
            [axis] if axis >= eval.extents.len() && matches!(func, Func::Div | Func::Mod) => {
                ranges.axes[axis].divide_exactly(b).is_none()
            }
            [axis] if func == Func::Div && is_batch(axis) => ranges.axes[axis].divide_exactly(b).is_none(),
            _ => true,
        });
    });
    count
}

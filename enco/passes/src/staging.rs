//! Copies what a contraction loads into a staging buffer of another type, perhaps with explicit padding.

use coco::expr::{Access, Guard, Load};
use coco::index::{Var, map};
use coco::{Bag, Eval, Expr, Function, Index, Layout, Role};

use crate::retype::Retyping;

/// The Eval that copies, and the load that takes the place of `load` in `eval`, in the retyping's wide type. With `pads`
/// it has no guards.
pub fn stage(
    function: &mut Function,
    eval: &Eval,
    load: &Load,
    (storage, pads): (Retyping, bool),
    layout: Option<Layout>,
) -> Option<(Eval, Expr)> {
    let ranges = eval.ranges(&function.ranges());
    let (mut shape, mut inside) = (function[load.access.object].shape.clone(), load.clone());
    let (mut source, mut guards) = (map::identity(shape.len()), Vec::new());
    for guard in inside.guards.drain(..).filter(|_| pads) {
        let shift = |axis: usize| Some((axis, (&guard.index - &load.access.indices[axis]).fixed()?));
        let (axis, shift) = (0..shape.len()).find_map(shift)?;
        let index = &load.access.indices[axis];
        let rising = |axis| index.stride(Var::Axis(axis)).is_some_and(|stride| ranges.nonnegative(&stride));
        (0..ranges.axes.len()).all(rising).then_some(())?;
        let first = index.at(&vec![Index::ZERO; ranges.axes.len()]);
        let last = index.at(&ranges.axes.iter().map(|extent| extent - 1).collect::<Vec<_>>());
        shape[axis] = ranges.simplify(&(last - &first + 1).greater(0));
        source[axis] = Index::axis(axis) + &first;
        inside.access.indices[axis] = index - first;
        guards.push(Guard { index: &source[axis] + shift, ..guard });
    }
    if !pads {
        inside.guards.clone_from(&load.guards);
    }
    let bag = function.add_bag(Bag { layout, ..Bag::new(storage.to, shape, Role::Temporary) });
    inside.access.object = function.add_whole(bag);
    let element = Expr::from(Load { access: Access { indices: source, ..load.access }, guards, ..load.clone() });
    Some((Eval::new(function, inside.access.object, storage.stored(&element)), storage.loaded(&inside)?))
}

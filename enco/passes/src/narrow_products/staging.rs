//! Copies a contraction's data into a staging buffer, which has the wanted type and explicit padding, and unlike a port
//! may be read past its end.

use coco::expr::{Access, Guard, Load};
use coco::index::{Var, map};
use coco::{Bag, Eval, Expr, Function, Index, Layout, Role, Type, rules};

use crate::retype::Retyping;
use crate::zero_point::WithZeroPoint;

/// The longest reduction that counts as an image's first layer: a 7×7 window over three channels.
const MOST_FOR_FEW_CHANNELS: i64 = 147;

/// The data as read from a staging copy, if one is needed and possible. The Eval that copies is pushed to `before`.
pub fn staged(
    function: &mut Function,
    eval: &Eval,
    data: &WithZeroPoint,
    (storage, is_padded): (Retyping, bool),
    before: &mut Vec<Eval>,
) -> Option<WithZeroPoint> {
    let load = data.stored.as_load()?;
    let (ranges, word) = (eval.ranges(&function.ranges()), 4 / storage.to.bytes() as i64);
    let guarded = |axis: usize| load.guards.iter().any(|guard| guard.index.uses_axis(axis));
    let has_words =
        (eval.extents.len()..ranges.axes.len()).any(|axis| !guarded(axis) && (&ranges.axes[axis] % word).is(0));
    // Padding that is zero stays as guards: the kernel skips those steps, which is faster than reading zeros.
    let pads = !load.guards.is_empty() && (is_padded || load.fill.to_int() + storage.offset != 0 || !has_words);
    let is_port = matches!(function.bag_of(load.access.object).role, Role::Input | Role::Output);
    (pads || load.fill.ty() != storage.to || is_port && !has_words).then_some(())?;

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
    // Too few channels to fill a word: keep the row-major layout, so that a word can span neighbouring pixels.
    let few = ranges.typical(&Index::product(&eval.reduction)) <= MOST_FOR_FEW_CHANNELS && !has_words;
    let layout = few.then(|| Layout { order: (0..shape.len()).collect() });
    let bag = function.add_bag(Bag { layout, ..Bag::new(storage.to, shape, Role::Temporary) });
    inside.access.object = function.add_whole(bag);
    let element = Expr::from(Load { access: Access { indices: source, ..load.access }, guards, ..load.clone() });
    let value = storage.loaded(&inside)?;
    before.push(Eval::new(function, inside.access.object, storage.stored(&element)));
    Some(WithZeroPoint::split(&rules::simplify(&(value.cast(Type::I32) - data.zero.clone()))))
}

//! Copies a contraction's data into a staging buffer, which has the wanted type and explicit padding, and unlike a port
//! may be read past its end.

use coco::{Eval, Function, Index, Layout, Role, Type, rules};

use crate::retype::Retyping;
use crate::staging::stage;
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

    // Too few channels to fill a word: keep the row-major layout, so that a word can span neighbouring pixels.
    let few = ranges.typical(&Index::product(&eval.reduction)) <= MOST_FOR_FEW_CHANNELS && !has_words;
    let layout = few.then(|| Layout { order: (0..function[load.access.object].shape.len()).collect() });
    let (copy, value) = stage(function, eval, load, (storage, pads), layout)?;
    before.push(copy);
    Some(WithZeroPoint::split(&rules::simplify(&(value.cast(Type::I32) - data.zero.clone()))))
}

//! Cutting an axis into runs of equal tiles, so that the tiles at the borders are apart from those where every guard
//! holds.

use coco::expr::Guard;
use coco::index::Var;
use coco::{Eval, Index, Ranges};

use crate::plan::deal;

/// The most tiles at one border that each get code of their own, in which the guards fold away.
const MOST_PEELED: i64 = 4;

/// Tiles of one size, side by side.
pub struct Run<'a> {
    /// How many tiles the axis has before these.
    pub first: Index,
    pub count: Index,
    /// The first tile's coordinate.
    pub start: Index,
    pub size: i64,
    pub holding: Vec<&'a Guard>,
}

/// What becomes of the steps that do not fill a tile.
#[derive(Clone, Copy)]
pub enum Remainder {
    /// They make a last, shorter tile, or tiles of this many steps where the extent is open.
    Last(i64),
    /// All the tiles shrink evenly, by this many steps at a time.
    Shared(i64),
}

/// The runs of tiles of at most `size` steps along the axis.
pub fn runs<'a>(eval: &'a Eval, axis: usize, size: i64, rest: Remainder, outer: &Ranges) -> Vec<Run<'a>> {
    let extent = &eval.extents[axis];
    let (guards, low, high) = interior(eval, axis, outer);
    let (mut runs, mut first, mut start) = (Vec::new(), Index::ZERO, Index::ZERO);
    let mut add = |count: Index, size: i64, inside: bool| {
        let count = outer.simplify(&count);
        let (next, end) = (&first + &count, &start + &count * size);
        let (first, start) = (std::mem::replace(&mut first, next), std::mem::replace(&mut start, end.clone()));
        if !count.is(0) {
            runs.push(Run { first, count, start, size, holding: if inside { guards.clone() } else { Vec::new() } });
        }
        end
    };
    let (Some(length), Some(low), Some(high)) = (extent.fixed(), low.fixed(), high.fixed()) else {
        let (mut done, end) = (add(low.lesser(extent), 1, false), high.lesser(extent));
        let sizes = match rest {
            Remainder::Last(step) | Remainder::Shared(step @ 2..) => vec![size, step.min(size), 1],
            Remainder::Shared(_) if size > 2 => {
                // As many tiles are one short as makes the rest come out even, if the axis is long enough for that.
                let length = outer.simplify(&(&end - &done).greater(0));
                let short = ((-length.clone()) % size).lesser(length / (size - 1));
                done = add(short, size - 1, true);
                vec![size, size / 2, 1]
            }
            Remainder::Shared(_) => vec![size, 1],
        };
        for (n, &size) in sizes.iter().enumerate() {
            if !sizes[..n].contains(&size) {
                done = add((&end - &done).greater(0) / size, size, true);
            }
        }
        add(if guards.is_empty() { Index::ZERO } else { extent - done }, 1, false);
        return runs;
    };
    let sizes = match rest {
        Remainder::Shared(unit) => deal(length, size, unit),
        Remainder::Last(_) => [(length / size, size), (i64::from(length % size > 0), length % size), (0, 0)],
    };
    let mut done = 0;
    for (count, size) in sizes.into_iter().filter(|(count, _)| *count > 0) {
        let before = (low - done + size - 1).div_euclid(size).clamp(0, count);
        let inside = ((high - done).div_euclid(size).min(count) - before).max(0);
        let after = count - before - inside;
        // A wide border has one tile that crosses the edge; the others lie beyond it.
        let peeled = |tiles: i64| if tiles <= MOST_PEELED { tiles } else { 1 };
        add((before - peeled(before)).into(), size, false);
        (0..peeled(before)).for_each(|_| drop(add(Index::ONE, size, false)));
        add(inside.into(), size, true);
        (0..peeled(after)).for_each(|_| drop(add(Index::ONE, size, false)));
        add((after - peeled(after)).into(), size, false);
        done += count * size;
    }
    runs
}

/// The guards that only this axis and the reduction decide, and the coordinates `low..high` where they all hold.
fn interior<'a>(eval: &'a Eval, axis: usize, outer: &Ranges) -> (Vec<&'a Guard>, Index, Index) {
    let ranges = eval.ranges(outer);
    let (mut guards, mut low, mut high) = (Vec::new(), Index::ZERO, eval.extents[axis].clone());
    for guard in eval.loads().into_iter().flat_map(|load| &load.guards) {
        let stride = guard.index.stride(Var::Axis(axis)).and_then(|stride| stride.fixed());
        let Some(stride) = stride.filter(|stride| *stride > 0) else { continue };
        let window = &guard.index - Index::axis(axis) * stride;
        let tap = |var: Var| matches!(var, Var::Axis(n) if n >= eval.extents.len() && ranges.axes[n].fixed().is_some());
        // What depends on the open dimensions alone shifts the window; the taps widen it.
        let shift = window.at(&vec![Index::ZERO; ranges.axes.len()]);
        let taps = window - &shift;
        if !taps.any_var(&mut |var| !tap(var)) && !shift.any_var(&mut |var| !matches!(var, Var::Dim(_))) {
            let (least, most) = ranges.bounds(&taps);
            low = low.greater((-shift.clone() - least).div_ceil(stride));
            high = high.lesser((&guard.extent - shift - most).div_ceil(stride));
            guards.push(guard);
        }
    }
    (guards, outer.simplify(&low), outer.simplify(&high))
}

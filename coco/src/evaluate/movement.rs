//! Runs Copies and Shuffles: by strides where their maps allow, and otherwise as an Eval is run.

use super::indices::{Address, Point};
use super::memory::{Memory, with_width};
use super::rows::Plan;
use crate::index::{Var, map};
use crate::{BagId, Error, Index, Object, Ranges, Result, Shuffle};

/// A run of this length amortises computing its start. Of the axes that are as long, the innermost is chosen.
const LONG_RUN: i64 = 32;

pub(super) fn copy(from: &Object, into: &Object, memory: &mut Memory) -> Result<()> {
    if memory.bind_all(&from.shape)? != memory.bind_all(&into.shape)? {
        return Err(Error::bug(format!("it copies {:?} into {:?}", from.shape, into.shape)));
    }
    transfer(&into.shape, (from.bag, &from.map), (into.bag, &into.map), memory)
}

pub(super) fn shuffle(shuffle: &Shuffle, memory: &mut Memory) -> Result<()> {
    if shuffle.table.is_empty() {
        return shuffle.pieces.iter().try_for_each(|piece| {
            transfer(&piece.counts(), (shuffle.from, &piece.source), (shuffle.into, &piece.destination()), memory)
        });
    }
    let mut pairs = shuffle.table.clone();
    let (from_shape, into_shape) = (memory.bind_all(&shuffle.from_shape)?, memory.bind_all(&shuffle.into_shape)?);
    for piece in &shuffle.pieces {
        let from = map::flatten(&memory.bind_all(&piece.source)?, &from_shape);
        let into = map::flatten(&memory.bind_all(&piece.destination())?, &into_shape);
        Point::default().for_each(&memory.bind_all(&piece.counts())?, Var::Axis, 0, &mut |point| {
            pairs.entry(point.of(&into)).or_insert(point.of(&from));
            Ok(())
        })?;
    }
    let sizes = [&from_shape, &into_shape].map(|shape| Index::product(shape).constant());
    pairs.into_iter().try_for_each(|(into, from)| {
        if !(0..sizes[0]).contains(&from) || !(0..sizes[1]).contains(&into) {
            return Err(Error::bug(format!("{into} <- {from} is out of bounds")));
        }
        run(
            1,
            Run { bag: shuffle.from, start: from, stride: 0 },
            Run { bag: shuffle.into, start: into, stride: 0 },
            memory,
        )
    })
}

fn transfer(shape: &[Index], from: (BagId, &[Index]), into: (BagId, &[Index]), memory: &mut Memory) -> Result<()> {
    let mut extents = memory.bind_all(shape)?;
    let ranges = Ranges::default().with_axes(&extents);
    let (from, into) = (Address::new(from.0, from.1, &ranges, memory)?, Address::new(into.0, into.1, &ranges, memory)?);
    let strided = (0..extents.len()).filter_map(|axis| {
        let stride =
            |address: &Address| address.number.stride(Var::Axis(axis))?.fixed().filter(|_| address.limits.is_empty());
        Some((axis, extents[axis].fixed()?, stride(&from)?, stride(&into)?))
    });
    match strided.max_by_key(|&(_, length, ..)| length.min(LONG_RUN)) {
        Some((axis, length @ 4.., from_stride, into_stride)) => {
            extents[axis] = Index::ONE;
            Point::default().for_each(&extents, Var::Axis, 0, &mut |point| {
                let along =
                    |address: &Address, stride| Run { bag: address.bag, start: point.of(&address.number), stride };
                run(length, along(&from, from_stride), along(&into, into_stride), memory)
            })
        }
        _ => Plan::of_move(extents, from, into).run(&Point::default(), memory),
    }
}

/// Evenly spaced elements of a bag.
#[derive(Clone, Copy)]
struct Run {
    bag: BagId,
    start: i64,
    stride: i64,
}

impl Run {
    #[inline]
    fn at(self, n: i64) -> usize {
        (self.start + n * self.stride) as usize
    }
}

fn run(length: i64, from: Run, into: Run, memory: &mut Memory) -> Result<()> {
    let source = memory.take(from.bag)?;
    source.check_written((0..length).map(|n| from.at(n)))?;
    let destination = memory.get(into.bag)?;
    destination.mark_written((0..length).map(|n| into.at(n)))?;
    with_width!(source.width, WIDTH, {
        let (source, destination) = (source.bytes().as_chunks::<WIDTH>().0, destination.bytes_mut().as_chunks_mut().0);
        for n in 0..length {
            destination[into.at(n)] = source[from.at(n)];
        }
    });
    memory.put(source);
    Ok(())
}

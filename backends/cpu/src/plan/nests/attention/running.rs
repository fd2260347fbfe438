//! Attention of many queries, with a running softmax.
//!
//! A tile takes a band of queries, one in each lane, through the keys a block at a time. Keys and values are then only
//! broadcast, and the softmax combines no lanes. The tile keeps each query's greatest score so far, and rescales its
//! sums when that rises.

use coco::index::Var;
use coco::{Function, Index, Work};
use lowering::nest::Nester;
use lowering::nest::attention::pattern::{Attention, GREATEST};
use lowering::nest::attention::writer::{Writer, acc, exp, finite, larger, number};

use super::{BAND, MOST_MASKED};
use crate::plan::blocks::even_chunk;

fn writer<'a>(
    function: &'a mut Function,
    attention: &'a Attention,
    (along, lanes): (usize, i64),
    test: Option<Index>,
) -> Writer<'a> {
    let cuts = &attention.tiling.cuts;
    let (count, vectors) = (&cuts[along].tiles, cuts[along].tiles.div_ceil(lanes));
    let band = function.ranges().bounds(&vectors).1.min((BAND / lanes).max(1)) * lanes;
    let mut tiles: Vec<Index> = cuts.iter().map(|cut| cut.tiles.clone()).collect();
    tiles.remove(along);
    let mut origin: Vec<Index> = (0..tiles.len()).map(|n| Var::Tile(n).into()).collect();
    let own = Index::from(Var::Tile(tiles.len()));
    origin.insert(along, &own * band);
    tiles.extend([count.div_ceil(band)].into_iter().chain(test));
    Writer {
        nester: Nester::new(function, tiles),
        attention,
        along: Some(along),
        origin,
        band,
        queries: (count - &own * band).lesser(band),
        width: (&vectors - own * (band / lanes)).lesser(band / lanes) * lanes,
        padded: Some(vectors * lanes),
        before: Vec::new(),
        prepares: true,
    }
}

/// `lanes` has the cut of the queries and the lanes of a vector. A block has at most `most` keys.
pub fn write(
    function: &mut Function,
    attention: &Attention,
    lanes: (usize, i64),
    test: Option<Index>,
    most: i64,
) -> Vec<Work> {
    let mut it = writer(function, attention, lanes, test);
    let (keys, columns, scoring) = (it.keys(), &it.columns(), it.scoring());
    let most = most.min(if scoring.mask.is_some() { MOST_MASKED } else { i64::MAX });
    let size = keys.fixed().map_or(most, |keys| even_chunk(keys.max(1), most));
    let blocks = it.nester.ranges().simplify(&keys.div_ceil(size));
    let is_running = !blocks.is(1);

    let queries = it.pack_queries();
    let [greatest, risen, shift, fading, total] = [(); 5].map(|()| it.local(&[]));
    let [block, powers, sums] = [&[size.into()], &[size.into()], columns].map(|shape| it.local(shape));
    let [least, adjusted] = it.ends(GREATEST);
    if is_running {
        it.nester.push(it.fill(greatest, &[], least.clone()));
        it.nester.push(it.fill(total, &[], number(0.0)));
        it.nester.push(it.fill(sums, columns, number(0.0)));
    }

    let counter = is_running.then(|| it.nester.open(&blocks));
    let first = counter.clone().unwrap_or(Index::ZERO) * size;
    let span = &[first.clone(), (keys - first).lesser(size)];
    let (count, mut body) = (&span[1..], vec![it.scores(block, queries, &scoring, span)]);
    let (before, top) = if is_running { (it.load(greatest, &[0]), risen) } else { (least, greatest) };
    body.push(it.reduce(top, &[], count, [before.clone(), larger(it.load(block, &[1, 0])), acc()]));
    body.push(it.fill(shift, &[], finite(it.load(top, &[0]))));
    if is_running {
        body.push(it.fill(fading, &[], exp(before - it.load(shift, &[0]))));
        body.push(it.fill(greatest, &[], it.load(risen, &[0])));
    }
    let carried = |local, axes: &[usize]| match is_running {
        true => it.load(local, axes) * it.load(fading, &axes[axes.len() - 1..]),
        false => number(0.0),
    };
    body.push(it.fill(powers, count, exp(it.load(block, &[0, 1]) - it.load(shift, &[1]))));
    body.push(it.reduce(total, &[], count, [carried(total, &[0]), acc() + it.load(powers, &[1, 0]), acc()]));
    body.push(it.sums(sums, carried(sums, &[0, 1]), powers, span));
    if let Some(mask) = scoring.mask.filter(|_| is_running) {
        let is_seen = it.is_seen(&mask, span, it.load(greatest, &[0]));
        body.iter_mut().for_each(|eval| eval.condition = Some(is_seen.clone()));
    }
    body.into_iter().for_each(|eval| it.nester.push(eval));
    counter.into_iter().for_each(|_| it.nester.close());
    it.finish([greatest, total, sums], &adjusted)
}

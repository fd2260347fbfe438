//! Attention of a few queries, as for one new token, where reading the keys and values takes the time.
//!
//! A tile takes one block of keys, with the heads that share them as the rows of its products. It leaves its greatest
//! scores, totals and sums, which a second kernel rescales and adds up.

use coco::index::Var;
use coco::{Eval, Expr, Function, Group, Index, ObjectId, Op, Role, Work};

use super::pattern::{Attention, GREATEST};
use super::writer::{Writer, acc, exp, finite, larger, number};
use crate::nest::Nester;

pub struct Split {
    /// The keys of a block.
    pub keys: i64,
    /// The most heads in a tile.
    pub most_sharing: i64,
    /// See [`Writer::prepares`].
    pub prepares: bool,
}

impl Split {
    /// A version has its test, and the most queries that pass it.
    pub fn write(&self, function: &mut Function, attention: &Attention, version: Option<(Index, i64)>) -> Vec<Work> {
        let Split { keys: size, most_sharing, prepares } = *self;
        let (along, band) = attention.sharing(function, most_sharing).unzip();
        let band = band.unwrap_or(1);
        let step = |cut: usize| if Some(cut) == along { band } else { 1 };
        let mut tiles: Vec<Index> =
            attention.tiling.cuts.iter().enumerate().map(|(n, cut)| &cut.tiles / step(n)).collect();
        let origin = (0..tiles.len()).map(|n| Index::from(Var::Tile(n)) * step(n)).collect();
        if let Some(((test, most), cut)) = version.zip(attention.queries) {
            tiles[cut] = tiles[cut].lesser(most);
            tiles.push(test);
        }
        let (nester, before) = (Nester::new(function, tiles.clone()), Vec::new());
        let (queries, width) = (band.into(), band.into());
        let mut it = Writer { nester, attention, along, origin, band, queries, width, padded: None, before, prepares };
        let (keys, columns, scoring) = (it.keys(), &it.columns(), it.scoring());
        let blocks = &[keys.div_ceil(size)];
        let place = |count: usize| (0..count).map(|n| Index::from(Var::Tile(n))).collect::<Vec<_>>();
        let (tile, block) = (place(tiles.len()), place(tiles.len() + 1));
        let at = |place: &[Index], mut eval: Eval| {
            eval.store.indices.splice(0..0, place.iter().cloned());
            eval
        };
        let next_group = |it: &mut Writer, tiles: Vec<Index>| {
            let done = std::mem::replace(&mut it.nester.group, Group::new(tiles, Vec::new()));
            it.before.extend((!done.evals.is_empty()).then_some(Work::Group(done)));
        };

        let highest = scoring.mask.as_ref().map(|mask| {
            let highest = it.bag(&tiles, &[], Role::Temporary);
            it.nester.push(at(&tile, it.highest(highest, mask, &[Index::ZERO, keys.clone()], acc())));
            (mask, it.nester.function.load(highest, [&tile[..], &[Index::axis(0)]].concat()))
        });

        let outer = [&tiles[..], blocks].concat();
        next_group(&mut it, outer.clone());
        let first = &block[tiles.len()] * size;
        let span = &[first.clone(), (keys - first).lesser(size)];
        let (count, is_seen) = (&span[1..], highest.map(|(mask, highest)| it.is_seen(mask, span, highest)));
        let [tops, totals, sums] = [&[], &[], &columns[..]].map(|shape| it.bag(&outer, shape, Role::Temporary));
        let (queries, [scores, powers], top) =
            (it.pack_queries(), [(); 2].map(|()| it.local(&[size.into()])), it.local(&[]));
        let raised = Expr::apply(Op::Max, [acc(), it.load(scores, &[1, 0])]);
        let body = [
            it.scores(scores, queries, &scoring, span),
            it.reduce(top, &[], count, [number(f64::NEG_INFINITY), raised, acc()]),
            it.fill(powers, count, exp(it.load(scores, &[0, 1]) - finite(it.load(top, &[1])))),
            at(&block, it.fill(tops, &[], it.load(top, &[0]))),
            at(&block, it.reduce(totals, &[], count, [number(0.0), acc() + it.load(powers, &[1, 0]), acc()])),
            at(&block, it.sums(sums, number(0.0), powers, span)),
        ];
        body.into_iter().for_each(|eval| it.nester.push(Eval { condition: is_seen.clone(), ..eval }));
        if let Some(is_seen) = is_seen {
            for (bag, shape, value) in [(tops, &[][..], f64::NEG_INFINITY), (totals, &[], 0.0), (sums, columns, 0.0)] {
                let condition = Some(Expr::apply(Op::Not, [is_seen.clone()]));
                it.nester.push(Eval { condition, ..at(&block, it.fill(bag, shape, number(value))) });
            }
        }

        next_group(&mut it, tiles.clone());
        let partial = |it: &Writer, bag: ObjectId, axes: &[usize]| {
            it.nester
                .function
                .load(bag, tile.iter().cloned().chain(axes.iter().map(|&axis| Index::axis(axis))).collect())
        };
        let ([least, adjusted], results) = (it.ends(GREATEST), [&[], &[], &columns[..]].map(|shape| it.local(shape)));
        // Nothing bounds the number of blocks, so this cannot be a local.
        let ([greatest, total, sum], fading) = (results, it.bag(&tiles, blocks, Role::Temporary));
        it.nester.push(it.reduce(greatest, &[], blocks, [least, larger(partial(&it, tops, &[1, 0])), acc()]));
        let faded = exp(partial(&it, tops, &[0, 1]) - finite(it.load(greatest, &[1])));
        it.nester.push(at(&tile, it.fill(fading, blocks, faded)));
        let term = partial(&it, totals, &[1, 0]) * partial(&it, fading, &[1, 0]);
        it.nester.push(it.reduce(total, &[], blocks, [number(0.0), acc() + term, acc()]));
        let term = partial(&it, sums, &[2, 0, 1]) * partial(&it, fading, &[2, 1]);
        it.nester.push(it.reduce(sum, columns, blocks, [number(0.0), acc() + term, acc()]));
        it.finish(results, &adjusted)
    }
}

//! The end of a tile: its sums pass through shared memory, where the shares of the depth meet and from where every
//! thread takes whole vectors of results for the epilogue.

use coco::{Index, Op};
use lowering::{Builder, Facts, Spot, Values};
use mim::Stmt;

use super::early::Early;
use super::leaf::Sums;
use super::tile::Tile;
use super::{Contraction, Origin};
use crate::block::{Block, load_shared, named, unrolled, when_below};

/// The most registers that hold the epilogue's operands from the start, so that nothing waits for them at the end.
const MOST_EARLY: i64 = 32;

/// Early operands need the epilogue's loop unrolled whole, which past this many turns makes too much code.
const MOST_EARLY_TURNS: i64 = 4;

/// How many vectors of results share a trip of the epilogue's loop.
const COPIES: i64 = 2;

pub struct Finish<'a, 'b> {
    contraction: &'b Contraction<'a>,
    facts: &'b Facts<'a>,
    tile: &'b Tile,
    block: &'b Block,
    origin: &'b Origin,
    /// The operands of each of a thread's vectors. It is empty if they are loaded at the end.
    early: Vec<Early<'a>>,
}

impl Contraction<'_> {
    /// The results in a vector.
    fn width(&self) -> i64 {
        let last = self.eval.extents.len() - 1;
        if self.sides[1].axes.contains(&last) { self.eval.extents[last].alignment(4) } else { 1 }
    }

    /// How many vectors of results each thread finishes.
    pub(super) fn turns(&self, tile: &Tile) -> i64 {
        (tile.rows(0) * tile.rows(1) / self.width() + tile.threads() - 1) / tile.threads()
    }

    /// The registers that hold the epilogue's operands from the start. With none, they are loaded at the end.
    pub(super) fn early_registers(&self, tile: &Tile) -> i64 {
        let (width, turns) = (self.width(), self.turns(tile));
        let each: i64 = self.operands.iter().map(|load| (width * load.ty().bytes() as i64 + 3) / 4).sum();
        if each * turns <= MOST_EARLY && turns <= MOST_EARLY_TURNS { each * turns } else { 0 }
    }
}

impl<'a, 'b> Finish<'a, 'b> {
    pub fn start(
        contraction: &'b Contraction<'a>,
        builder: &mut Builder,
        facts: &'b Facts<'a>,
        tile: &'b Tile,
        block: &'b Block,
        origin: &'b Origin,
    ) -> Self {
        let mut finish = Finish { contraction, facts, tile, block, origin, early: Vec::new() };
        if contraction.early_registers(tile) > 0 {
            for turn in 0..contraction.turns(tile) {
                let early = Early::new(builder, &contraction.operands, contraction.width());
                finish.at(builder, &turn.into(), |values, spot, _| early.load(values, spot));
                finish.early.push(early);
            }
        }
        finish
    }

    /// Calls `write` with the thread's vector of this turn, if it has one, and with its offset among the sums.
    fn at(&self, builder: &mut Builder, turn: &Index, write: impl FnOnce(&mut Values<'a, '_>, &Spot, Index)) {
        let (contraction, tile, width) = (self.contraction, self.tile, self.contraction.width());
        let (number, columns) = (turn * self.block.threads + &self.block.thread, tile.rows(1) / width);
        let (row, column) = (&number / columns, named(builder, &(&number % columns), &columns.into()));
        let places = [&self.origin.rows[0] + &row, &self.origin.rows[1] / width + &column];
        let limits = [Index::from(tile.rows(0)), contraction.rows(0), contraction.rows(1) / width];
        when_below(builder, &[(&row, &limits[0]), (&places[0], &limits[1]), (&places[1], &limits[2])], |builder| {
            let mut coordinates = self.origin.coordinates.clone();
            contraction.place(builder, &mut coordinates, 0, &places[0], 1);
            contraction.place(builder, &mut coordinates, 1, &places[1], width);
            let spot = Spot::new(coordinates, contraction.eval.extents.len() - 1, width);
            write(&mut Values::new(builder, self.facts, &[]), &spot, &row * tile.sums_pitch() + &column * width);
        });
    }

    pub fn write(&self, builder: &mut Builder, sums: &Sums) {
        let (eval, tile, turns) = (self.contraction.eval, self.tile, self.contraction.turns(self.tile));
        builder.push(Stmt::Barrier);
        sums.store(builder);
        builder.push(Stmt::Barrier);
        unrolled(builder, &turns.into(), if self.early.is_empty() { COPIES } else { turns }, |builder, turns| {
            for turn in turns {
                self.at(builder, turn, |values, spot, offset| {
                    let early = turn.fixed().and_then(|turn| self.early.get(turn as usize));
                    early.into_iter().for_each(|early| early.supply(values, spot));
                    let init = &eval.accumulators[0].init;
                    let mut sum = values.vector(init, spot, &[]);
                    for share in 0..tile.split {
                        let offset = &offset + share * tile.rows(0) * tile.sums_pitch();
                        let part = load_shared(values.builder, &offset, init.ty(), spot.count);
                        sum = values.builder.apply(Op::Add, &[sum, part]);
                    }
                    let value = values.vector(&eval.value, spot, &[sum]);
                    values.store(eval, spot, &[sum], value);
                });
            }
        });
    }
}

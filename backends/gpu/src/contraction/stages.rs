//! Brings the factors into shared memory, a stage at a time.
//!
//! There are two buffers there, so one barrier a stage is enough, and two sets of registers, so the loads of the next
//! two stages are under way while the warps multiply. Rows past the end repeat the last one; depth past the end is zero.

use coco::expr::Form;
use coco::{Index, Op, Scalar, Type};
use lowering::{Builder, Facts, Spot, Values};
use mim::{Node, Stmt};

use super::early::Early;
use super::leaf::Leaf;
use super::tile::Tile;
use super::{Contraction, Origin};
use crate::block::{Block, below, clamped, named, run_start, store_shared, when_below};

/// Tensor cores drop the low bits of an `f32`. Raising it first by about half of the last bit that they keep makes that
/// a rounding without bias, and leaves infinities, NaNs and values that have no low bits as they are.
const TF32_LIFT: f32 = 1.0 + 0.707 / 2048.0;

/// The words of a row that one thread brings in at each stage.
struct Item<'a> {
    side: usize,
    /// The output axes.
    coordinates: Vec<Index>,
    /// Its number among the side's items, and their count.
    number: (Index, Index),
    /// Its place in the tile, in rows and in items.
    row: Index,
    column: Index,
    /// For each buffer, the loads of each of its runs.
    early: [Vec<Early<'a>>; 2],
}

pub struct Stages<'a, 'b> {
    contraction: &'b Contraction<'a>,
    facts: &'b Facts<'a>,
    tile: &'b Tile,
    count: Index,
    items: Vec<Item<'a>>,
}

impl Contraction<'_> {
    /// The elements of an item.
    pub(super) fn unit(&self) -> i64 {
        self.run.max(self.packed())
    }

    /// The items in a row of a stage.
    pub(super) fn columns(&self, tile: &Tile) -> i64 {
        self.stage_depth(tile) / self.unit()
    }
}

impl<'a, 'b> Stages<'a, 'b> {
    /// Starts the loads of the first two.
    pub fn start(
        contraction: &'b Contraction<'a>,
        builder: &mut Builder,
        facts: &'b Facts<'a>,
        tile: &'b Tile,
        block: &Block,
        origin: &Origin,
    ) -> Self {
        let (columns, mut items) = (contraction.columns(tile), Vec::new());
        for (side, factor) in contraction.sides.iter().enumerate() {
            let rows = tile.rows(side);
            for first in (0..rows * columns).step_by(block.threads as usize) {
                let number = (&block.thread + first, Index::from(rows * columns));
                let own = clamped(builder, &number.0, &number.1);
                // Neighbouring threads take neighbouring elements.
                let (row, column) =
                    if factor.is_deep { (&own / columns, &own % columns) } else { (&own % rows, &own / rows) };
                let [row, column] =
                    [(row, rows), (column, columns)].map(|(index, extent)| stepped(builder, &index, extent));
                let mut coordinates = origin.coordinates.clone();
                let place = clamped(builder, &(&origin.rows[side] + &row), &contraction.rows(side));
                contraction.place(builder, &mut coordinates, side, &place, 1);
                let runs = contraction.unit() / contraction.run;
                let early =
                    [0, 1].map(|_| (0..runs).map(|_| Early::new(builder, &factor.loads, contraction.run)).collect());
                items.push(Item { side, coordinates, number, row, column, early });
            }
        }
        let count = contraction.depth().div_ceil(contraction.stage_depth(tile));
        let stages = Stages { contraction, facts, tile, count, items };
        // Weights go first: they come from furthest away, and need not wait for the kernel before.
        for is_constant in [true, false] {
            let chosen = |item: &Item| contraction.sides[item.side].is_constant == is_constant;
            (0..2).for_each(|buffer| stages.load(builder, &(buffer as i64).into(), buffer, chosen));
        }
        stages
    }

    /// Calls `multiply` for each, with the offset of its buffer in words.
    pub fn run(&self, builder: &mut Builder, multiply: impl Fn(&mut Builder, i64)) {
        builder.repeat(&self.count.div_ceil(2), 1, |builder, pair| {
            for buffer in 0..2 {
                let stage = &pair * 2 + buffer as i64;
                when_below(builder, &[(&stage, &self.count)], |builder| {
                    self.store(builder, &stage, buffer);
                    self.load(builder, &(&stage + 2), buffer, |_| true);
                    builder.push(Stmt::Barrier);
                    multiply(builder, buffer as i64 * self.tile.buffer_words());
                });
            }
        });
    }

    /// The spot of one of an item's runs, and whether it lies within the depth. `None` if it always does.
    fn spot(&self, builder: &mut Builder, item: &Item, stage: &Index, run: usize) -> (Spot, Option<Node>) {
        let (contraction, eval) = (self.contraction, self.contraction.eval);
        let (runs, each) = (contraction.depth() / contraction.run, item.early[0].len() as i64);
        let number = (stage * contraction.columns(self.tile) + &item.column) * each + run as i64;
        let is_even = (&runs % (contraction.columns(self.tile) * each)).is(0);
        let within = if is_even { None } else { below(builder, &[(&number, &runs)]) };
        let number = if is_even { number } else { clamped(builder, &number, &runs) };
        let depth = match &eval.reduction[..] {
            [_] if is_even => vec![number * contraction.run],
            reduction => run_start(builder, &number, reduction, contraction.run),
        };
        let coordinates = [&item.coordinates[..], &depth].concat();
        (Spot::new(coordinates, eval.extents.len() + depth.len() - 1, contraction.run), within)
    }

    fn load(&self, builder: &mut Builder, stage: &Index, buffer: usize, chosen: impl Fn(&Item) -> bool) {
        when_below(builder, &[(stage, &self.count)], |builder| {
            let mut values = Values::new(builder, self.facts, &[]);
            for item in self.items.iter().filter(|item| chosen(item)) {
                for (run, early) in item.early[buffer].iter().enumerate() {
                    let (spot, _) = self.spot(values.builder, item, stage, run);
                    early.load(&mut values, &spot);
                }
            }
        });
    }

    fn store(&self, builder: &mut Builder, stage: &Index, buffer: usize) {
        let (contraction, tile) = (self.contraction, self.tile);
        for item in &self.items {
            let factor = contraction.sides[item.side].factor;
            let mut runs = Vec::new();
            for (run, early) in item.early[buffer].iter().enumerate() {
                let (spot, within) = self.spot(builder, item, stage, run);
                let mut values = Values::new(builder, self.facts, &[]);
                early.supply(&mut values, &spot);
                let value = values.vector(factor.expr, &spot, &[]);
                let mut value = builder.apply(Op::Cast(factor.ty), &[value]);
                let is_exact = matches!(factor.expr.form(), Form::Apply(Op::Cast(_), from) if matches!(from[0].ty(), Type::F16 | Type::Bf16));
                if tile.leaf == Leaf::Tensor && factor.ty == Type::F32 && !is_exact {
                    let lift = builder.kernel.nodes.constant(TF32_LIFT, 1);
                    value = builder.apply(Op::Mul, &[value, lift]);
                }
                let zero = builder.kernel.nodes.constant(Scalar::zero(factor.ty), 1);
                runs.push(within.map_or(value, |within| builder.apply(Op::Select, &[within, value, zero])));
            }
            let value = builder.join(runs);
            let row =
                (&item.row + item.side as i64 * tile.rows(0)) * tile.pitch() + buffer as i64 * tile.buffer_words();
            let offset = row * contraction.packed() + &item.column * contraction.unit();
            when_below(builder, &[(&item.number.0, &item.number.1)], |builder| store_shared(builder, &offset, value));
        }
    }
}

/// The index with its constant kept apart from a variable for the rest, so that a thread's items share registers.
fn stepped(builder: &mut Builder, index: &Index, extent: i64) -> Index {
    let index = builder.ranges.simplify(index);
    let varying = &index - index.constant();
    if builder.ranges.nonnegative(&varying) {
        named(builder, &varying, &(extent - index.constant()).into()) + index.constant()
    } else {
        named(builder, &index, &extent.into())
    }
}

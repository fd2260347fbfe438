//! The kernel of attention, with its running softmax.
//!
//! A warp has some rows and a share of each stage's keys. For each row it keeps the greatest score, and the total and
//! the weighted sums of the exponentials, both relative to that score's *shift*: itself, or zero while it is not
//! finite. At the end the shares meet, and the model's own maximum takes the shift's place, which gives infinities and
//! NaNs the meaning that they have there.

use std::f32::consts::LOG2_E;

use coco::{Eval, Expr, Index, Op, Type};
use lowering::{Builder, EvalAnalysis, Ramp, Values};
use mim::{Barrier, Node, RegisterId, Stmt, ValueType, WARP, Warp};

use super::Plan;
use crate::block::{Block, below, clamped, in_warp, load_shared, named, run_start, store_shared, when_below};
use crate::tiled::{Feed, Finish, Results, Stages, Sums, early_operands, lane};

const FLOAT: ValueType = ValueType { element: Type::F32, lanes: 1 };

fn number(builder: &mut Builder, value: f32) -> Node {
    builder.kernel.nodes.constant(value, 1)
}

fn shift(builder: &mut Builder, greatest: Node) -> Node {
    let (size, infinity, zero) =
        (builder.apply(Op::Abs, &[greatest]), number(builder, f32::INFINITY), number(builder, 0.0));
    let is_finite = builder.apply(Op::Lt, &[size, infinity]);
    builder.apply(Op::Select, &[is_finite, greatest, zero])
}

/// `exp(a - b)`. Its error grows with the difference, but only where the result is too small to count.
fn ratio(builder: &mut Builder, a: Node, b: Node) -> Node {
    let (difference, scale) = (builder.apply(Op::Sub, &[a, b]), number(builder, LOG2_E));
    let exponent = builder.apply(Op::Mul, &[difference, scale]);
    in_warp(builder, Warp::PowerOfTwo, &[exponent], FLOAT)
}

fn fold(builder: &mut Builder, op: Op, terms: impl IntoIterator<Item = Node>) -> Node {
    terms.into_iter().reduce(|a, b| builder.apply(op, &[a, b])).expect("there is a term")
}

/// The value of an Eval at the ramp, given what its reduction brings to the first value.
fn finished<'a>(values: &mut Values<'a, '_>, eval: &'a Eval, ramp: &Ramp, reduced: Node) -> Node {
    let (op, _) = eval.fold().expect("each part of attention is a fold");
    let first = values.vector(&eval.accumulators[0].init, ramp, &[]);
    let acc = values.builder.apply(op, &[first, reduced]);
    values.vector(&eval.value, ramp, &[acc])
}

/// What a warp keeps from stage to stage.
struct Running {
    /// For each of the thread's rows. A total is of the thread's own keys.
    greatest: Vec<RegisterId>,
    totals: Vec<RegisterId>,
    sums: Sums,
}

impl<'a> Plan<'a> {
    /// The extents that the blocks are numbered over.
    pub fn blocks(&self) -> Vec<Index> {
        let batch = self.batch.iter().map(|&axis| self.operands[0].eval.extents[axis].clone());
        batch.chain([self.operands[0].rows().div_ceil(self.tile.panels()[0].rows)]).collect()
    }

    /// `analysis` has those of each Eval.
    pub fn write(&self, builder: &mut Builder, analysis: &[EvalAnalysis<'a>; 4], block: &Block, block_number: &Index) {
        let (tile, [queries, keys, values]) = (&self.tile, &self.operands);
        let [query_panel, key_panel, value_panel, power_panel] = tile.panels();
        let place = run_start(builder, block_number, &self.blocks(), 1);
        let mut coordinates = vec![Index::ZERO; queries.eval.extents.len()];
        self.batch.iter().zip(&place).for_each(|(&axis, index)| coordinates[axis] = index.clone());
        let first_row = &place[self.batch.len()] * query_panel.rows;
        let mut feed = |operand, panel, first| Feed::new(builder, block, operand, panel, &coordinates, first);
        let query_feed = feed((queries, &analysis[0]), query_panel, Some(first_row.clone()));
        let feeds =
            [feed((keys, &analysis[0]), key_panel, None), feed((values, &analysis[3]), value_panel, Some(Index::ZERO))];
        let stages = Stages { feeds, count: keys.rows().div_ceil(key_panel.rows), ring: tile.ring };
        let query_start = Index::from(tile.ring_words());
        query_feed.load(builder, &Index::ZERO, 0);
        query_feed.copy(builder, &Index::ZERO, &query_start);
        if queries.route.is_copied() {
            builder.push(Stmt::Commit);
        }
        stages.start(builder);
        query_feed.store(builder, &Index::ZERO, 0, &query_start);
        if queries.route.is_copied() && !self.shape.routes.iter().any(|route| route.is_copied()) {
            builder.push(Stmt::Barrier(Barrier::Copies(0)));
        }
        let (first, rows) = ([first_row.clone(), Index::ZERO], [query_panel.rows, value_panel.rows]);
        let results =
            Results { analysis: &analysis[3], sides: [queries, values], coordinates: &coordinates, first, rows };
        let finish = Finish::new(builder, block, results);
        finish.start(builder);

        let (warp, lane) = (&block.thread / WARP, lane(builder, block));
        let own_rows = named(builder, &(&warp % tile.warps), &tile.warps.into()) * tile.each[0];
        let share = named(builder, &(&warp / tile.warps), &tile.split.into());
        let new_sums = |builder: &mut Builder, columns: i64| {
            Sums::new(builder, tile.leaf, self.shape.types, [tile.each[0], columns], &lane)
        };
        let sums = new_sums(builder, value_panel.rows);
        let [greatest, totals] = [f32::NEG_INFINITY, 0.0].map(|first| {
            let first = number(builder, first);
            sums.rows.iter().map(|_| builder.register(first)).collect()
        });
        let running = Running { greatest, totals, sums };
        let (own_keys, own_words) = (&share * tile.each[1], &share * (tile.each[1] / tile.packed()));
        let power_start = &query_start + query_panel.size() + &own_rows * power_panel.pitch() + &own_words;
        stages.run(builder, |builder, stage, [key_start, value_start]| {
            let (scores, pitch) = (new_sums(builder, tile.each[1]), key_panel.pitch());
            let sides = [(&query_start + &own_rows * pitch, pitch), (key_start + &own_keys * pitch, pitch)];
            let first = [&first_row + &own_rows, stage * key_panel.rows + &own_keys];
            let multiply = |builder: &mut Builder| scores.add(builder, sides, key_panel.words);
            let rows = self.score(builder, &analysis[0], &scores, (&coordinates, first), multiply);
            self.advance(builder, &running, &scores, rows);
            scores.store(builder, tile.ty, &(&power_start * tile.packed()), power_panel.pitch() * tile.packed());
            builder.push(Stmt::Barrier(Barrier::Warp));
            let sides = [(power_start.clone(), power_panel.pitch()), (value_start + &own_words, value_panel.pitch())];
            running.sums.add(builder, sides, tile.each[1] / tile.packed());
        });

        // With no keys, nothing has waited for the queries.
        if queries.route.is_copied() {
            builder.push(Stmt::Barrier(Barrier::Copies(0)));
        }
        builder.push(Stmt::Barrier(Barrier::Block));
        self.lay_out(builder, &running, &((share * query_panel.rows + own_rows) * tile.sums_pitch()));
        builder.push(Stmt::Barrier(Barrier::Block));
        finish.write(builder, |builder, ramp, place| self.merge(builder, analysis, ramp, place));
    }

    /// Takes the sums that `multiply` makes through the scores' epilogue. `first` has the warp's first row and key. Gives
    /// the scores of each of the thread's rows, which are minus infinity past the last key.
    fn score(
        &self,
        builder: &mut Builder,
        analysis: &EvalAnalysis<'a>,
        sums: &Sums,
        (coordinates, first): (&[Index], [Index; 2]),
        multiply: impl FnOnce(&mut Builder),
    ) -> Vec<Vec<Node>> {
        let ([queries, keys, _], cell) = (&self.operands, self.tile.leaf.cell());
        let (own, is_even) = (coordinates.len() - 1, (keys.rows() % self.tile.panels()[1].rows).is(0));
        let key = |key: Index| match is_even {
            true => (key, None),
            false => {
                let within = below(builder, &[(&key, &keys.rows())]);
                (named(builder, &clamped(builder, &key, &keys.rows()), &keys.rows()), within)
            }
        };
        let lanes = sums.columns.iter().flat_map(|column| (0..cell).map(move |lane| column + lane));
        let columns: Vec<(Index, Option<Node>)> = lanes.map(|column| column + &first[1]).map(key).collect();
        let row = |row: &Index| {
            let (mut coordinates, row) = (coordinates.to_vec(), clamped(builder, &(&first[0] + row), &queries.rows()));
            queries.place(builder, &mut coordinates, &row, 1);
            columns
                .iter()
                .map(|(key, _)| Ramp::new([&coordinates[..own], std::slice::from_ref(key)].concat(), own, 1))
                .collect()
        };
        let ramps: Vec<Vec<Ramp>> = sums.rows.iter().map(row).collect();
        // A mask is on its way while the warp multiplies.
        let (mut values, operands): (_, Vec<&Expr>) = (Values::new(builder, analysis, &[]), early_operands(keys.eval));
        for ramp in ramps.iter().flatten() {
            operands.iter().for_each(|operand| _ = values.vector(operand, ramp, &[]));
        }
        multiply(values.builder);
        let mut score = |cells: &[RegisterId], column: usize, ramp: &Ramp| {
            let sum = values.builder.get(cells[column / cell as usize]);
            let sum = values.builder.kernel.nodes.lane(sum, column as u32 % cell as u32);
            let (score, least) =
                (finished(&mut values, keys.eval, ramp, sum), number(values.builder, f32::NEG_INFINITY));
            columns[column].1.map_or(score, |within| values.builder.apply(Op::Select, &[within, score, least]))
        };
        let rows = sums.cells.iter().zip(&ramps);
        rows.map(|(cells, ramps)| ramps.iter().enumerate().map(|(n, ramp)| score(cells, n, ramp)).collect()).collect()
    }

    /// Combines what the threads that share a row have.
    fn along_row(&self, builder: &mut Builder, op: Op, own: Node) -> Node {
        self.tile.leaf.along_rows().iter().fold(own, |own, &bit| {
            let other = in_warp(builder, Warp::Exchange(bit), &[own], FLOAT);
            builder.apply(op, &[own, other])
        })
    }

    /// Moves what is running to the new greatest scores, and leaves the exponentials in `powers`.
    fn advance(&self, builder: &mut Builder, running: &Running, powers: &Sums, scores: Vec<Vec<Node>>) {
        let mut scales = Vec::new();
        for (row, scores) in scores.into_iter().enumerate() {
            let [before, total] = [&running.greatest, &running.totals].map(|registers| builder.get(registers[row]));
            let own = fold(builder, Op::Max, scores.iter().copied().chain([before]));
            let greatest = self.along_row(builder, Op::Max, own);
            let shift = shift(builder, greatest);
            // Before the first finite score the sums are zero, and the old shift could make this overflow.
            let scale = ratio(builder, before, shift);
            let exponentials: Vec<Node> = scores.into_iter().map(|score| ratio(builder, score, shift)).collect();
            let added = fold(builder, Op::Add, exponentials.iter().copied());
            let total = builder.apply(Op::Fma, &[total, scale, added]);
            builder.push(Stmt::Set { register: running.greatest[row], value: greatest });
            builder.push(Stmt::Set { register: running.totals[row], value: total });
            for (&register, lanes) in powers.cells[row].iter().zip(exponentials.chunks(self.tile.leaf.cell() as usize))
            {
                let value = builder.kernel.nodes.build(lanes.to_vec());
                builder.push(Stmt::Set { register, value });
            }
            scales.push(scale);
        }
        running.sums.update(builder, |builder, [row, _], sum| builder.apply(Op::Mul, &[sum, scales[row]]));
    }

    /// Puts the warp's rows in shared memory, from this offset on.
    fn lay_out(&self, builder: &mut Builder, running: &Running, start: &Index) {
        let (pitch, end) = (self.tile.sums_pitch(), self.tile.panels()[2].rows);
        running.sums.store(builder, Type::F32, start, pitch);
        for (n, row) in running.sums.rows.iter().enumerate() {
            let [greatest, total] = [&running.greatest, &running.totals].map(|registers| builder.get(registers[n]));
            let total = self.along_row(builder, Op::Add, total);
            let pair = builder.kernel.nodes.build(vec![greatest, total]);
            let offset = start + row * pitch + end;
            when_below(builder, &[(&running.sums.columns[0], &Index::ONE)], |builder| {
                store_shared(builder, &offset, pair)
            });
        }
    }

    /// The weighted sum at a ramp, from the shares of its place in the tile.
    fn merge(
        &self,
        builder: &mut Builder,
        analysis: &[EvalAnalysis<'a>; 4],
        ramp: &Ramp,
        [row, column]: [Index; 2],
    ) -> Node {
        let (tile, [queries, _, values, _]) = (&self.tile, self.tile.panels());
        let share = |share: i64| {
            let start = (&row + share * queries.rows) * tile.sums_pitch();
            let pair = load_shared(builder, &(&start + values.rows), Type::F32, 2);
            let [greatest, total] = [0, 1].map(|lane| builder.kernel.nodes.lane(pair, lane));
            [greatest, total, load_shared(builder, &(start + &column), Type::F32, ramp.count)]
        };
        let shares: Vec<[Node; 3]> = (0..tile.split).map(share).collect();
        let whole_row = Ramp::new([&ramp.coordinates[..ramp.axis], &[Index::ZERO]].concat(), ramp.axis, 1);
        let finished = |builder: &mut Builder, n: usize, reduced: Node| {
            finished(&mut Values::new(builder, &analysis[n], &[]), &self.attention.evals[n], &whole_row, reduced)
        };
        let greatest = fold(builder, Op::Max, shares.iter().map(|share| share[0]));
        let subtracted = finished(builder, 1, greatest);
        let scales: Vec<Node> = shares.iter().map(|share| ratio(builder, share[0], subtracted)).collect();
        let [total, sums] = [1, 2].map(|part| {
            let terms = shares.iter().zip(&scales).map(|(share, &scale)| builder.apply(Op::Mul, &[share[part], scale]));
            let terms: Vec<Node> = terms.collect();
            fold(builder, Op::Add, terms)
        });
        let total = finished(builder, 2, total);
        let (sums, zero) = (builder.apply(self.attention.normalise, &[sums, total]), number(builder, 0.0));
        let has_keys = below(builder, &[(&Index::ZERO, &self.operands[1].rows())]);
        has_keys.map_or(sums, |has_keys| builder.apply(Op::Select, &[has_keys, sums, zero]))
    }
}

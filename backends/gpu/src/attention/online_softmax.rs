//! Emits attention's kernel, which computes the softmax online.
//!
//! A warp takes some queries and a share of each stage's keys. For each query it keeps the maximum score, the sum of
//! the exponentials and the weighted sums of the values. The exponentials are of `score - shift`, where the *shift* is
//! the maximum, or zero while that is not finite. At the end the warps' partial results are merged and rescaled to the
//! model's own maximum, so that infinities and NaNs behave as they do in the model.

use std::f32::consts::LOG2_E;

use coco::{Eval, Expr, Index, Op, Type};
use lowering::{Builder, EvalAnalysis, Ramp, Values};
use mim::{Barrier, Node, RegisterId, Stmt, ValueType, WARP, Warp};

use super::Plan;
use crate::block::{
    Block, bind_index, clamped, delinearise, fold, in_bounds, load_shared, store_shared, warp_op, when_in_bounds,
};
use crate::tiled::{Accumulators, EpilogueWriter, OutputTile, PanelLoader, Pipeline, lane, prefetchable_loads};

const FLOAT: ValueType = ValueType { element: Type::F32, lanes: 1 };

fn number(builder: &mut Builder, value: f32) -> Node {
    builder.kernel.nodes.constant(value, 1)
}

fn shift(builder: &mut Builder, max: Node) -> Node {
    let (size, infinity, zero) = (builder.apply(Op::Abs, &[max]), number(builder, f32::INFINITY), number(builder, 0.0));
    let is_finite = builder.apply(Op::Lt, &[size, infinity]);
    builder.apply(Op::Select, &[is_finite, max, zero])
}

/// `exp(a - b)`. Its error grows with the difference, but only where the result is too small to count.
fn exp_difference(builder: &mut Builder, a: Node, b: Node) -> Node {
    let (difference, scale) = (builder.apply(Op::Sub, &[a, b]), number(builder, LOG2_E));
    let exponent = builder.apply(Op::Mul, &[difference, scale]);
    warp_op(builder, Warp::PowerOfTwo, &[exponent], FLOAT)
}

/// Combines `reduced` with the Eval's initial value, and applies its epilogue.
fn finished<'a>(values: &mut Values<'a, '_>, eval: &'a Eval, ramp: &Ramp, reduced: Node) -> Node {
    let (op, _) = eval.fold().expect("each part of attention is a fold");
    let first = values.vector(&eval.accumulators[0].init, ramp, &[]);
    let acc = values.builder.apply(op, &[first, reduced]);
    values.vector(&eval.value, ramp, &[acc])
}

/// What a warp keeps from stage to stage.
struct OnlineSoftmax {
    /// One for each of the thread's rows. A total covers only this thread's keys.
    max: Vec<RegisterId>,
    totals: Vec<RegisterId>,
    sums: Accumulators,
}

impl<'a> Plan<'a> {
    /// The grid's extents.
    pub fn blocks(&self) -> Vec<Index> {
        let batch = self.batch.iter().map(|&axis| self.operands[0].eval.extents[axis].clone());
        batch.chain([self.operands[0].rows().div_ceil(self.tile.panels()[0].rows)]).collect()
    }

    /// `analysis` has one entry for each of the attention's Evals.
    pub fn write(&self, builder: &mut Builder, analysis: &[EvalAnalysis<'a>; 4], block: &Block, block_number: &Index) {
        let (tile, [queries, keys, values]) = (&self.tile, &self.operands);
        let [query_panel, key_panel, value_panel, power_panel] = tile.panels();
        let place = delinearise(builder, block_number, &self.blocks(), 1);
        let mut coordinates = vec![Index::ZERO; queries.eval.extents.len()];
        self.batch.iter().zip(&place).for_each(|(&axis, index)| coordinates[axis] = index.clone());
        let first_row = &place[self.batch.len()] * query_panel.rows;
        let mut loader = |operand, panel, first| PanelLoader::new(builder, block, operand, panel, &coordinates, first);
        let query_loader = loader((queries, &analysis[0]), query_panel, Some(first_row.clone()));
        let loaders = [
            loader((keys, &analysis[0]), key_panel, None),
            loader((values, &analysis[3]), value_panel, Some(Index::ZERO)),
        ];
        let pipeline = Pipeline { loaders, count: keys.rows().div_ceil(key_panel.rows), ring: tile.ring };
        let query_start = Index::from(tile.ring_words());
        query_loader.load(builder, &Index::ZERO, 0);
        query_loader.copy(builder, &Index::ZERO, &query_start);
        if queries.pattern.is_copied() {
            builder.push(Stmt::Commit);
        }
        pipeline.start(builder);
        query_loader.store(builder, &Index::ZERO, 0, &query_start);
        if queries.pattern.is_copied() && !self.shape.patterns.iter().any(|pattern| pattern.is_copied()) {
            builder.push(Stmt::Barrier(Barrier::Copies(0)));
        }
        let (first, rows) = ([first_row.clone(), Index::ZERO], [query_panel.rows, value_panel.rows]);
        let results =
            OutputTile { analysis: &analysis[3], sides: [queries, values], coordinates: &coordinates, first, rows };
        let epilogue_writer = EpilogueWriter::new(builder, block, results);
        epilogue_writer.start(builder);

        let (warp, lane) = (&block.thread / WARP, lane(builder, block));
        let own_rows = bind_index(builder, &(&warp % tile.warps), &tile.warps.into()) * tile.warp_tile[0];
        let share = bind_index(builder, &(&warp / tile.warps), &tile.split.into());
        let new_sums = |builder: &mut Builder, columns: i64| {
            Accumulators::new(builder, tile.leaf, self.shape.types, [tile.warp_tile[0], columns], &lane)
        };
        let sums = new_sums(builder, value_panel.rows);
        let [max, totals] = [f32::NEG_INFINITY, 0.0].map(|first| {
            let first = number(builder, first);
            sums.rows.iter().map(|_| builder.register(first)).collect()
        });
        let softmax = OnlineSoftmax { max, totals, sums };
        let (own_keys, own_words) = (&share * tile.warp_tile[1], &share * (tile.warp_tile[1] / tile.per_word()));
        let power_start = &query_start + query_panel.size() + &own_rows * power_panel.pitch() + &own_words;
        pipeline.run(builder, |builder, stage, [key_start, value_start]| {
            let (scores, pitch) = (new_sums(builder, tile.warp_tile[1]), key_panel.pitch());
            let sides = [(&query_start + &own_rows * pitch, pitch), (key_start + &own_keys * pitch, pitch)];
            let first = [&first_row + &own_rows, stage * key_panel.rows + &own_keys];
            let multiply = |builder: &mut Builder| scores.add(builder, sides, key_panel.words);
            let rows = self.score(builder, &analysis[0], &scores, (&coordinates, first), multiply);
            self.advance(builder, &softmax, &scores, rows);
            scores.store(builder, tile.ty, &(&power_start * tile.per_word()), power_panel.pitch() * tile.per_word());
            builder.push(Stmt::Barrier(Barrier::Warp));
            let sides = [(power_start.clone(), power_panel.pitch()), (value_start + &own_words, value_panel.pitch())];
            softmax.sums.add(builder, sides, tile.warp_tile[1] / tile.per_word());
        });

        // With no keys the main loop never ran, so the queries' copy may still be in flight.
        if queries.pattern.is_copied() {
            builder.push(Stmt::Barrier(Barrier::Copies(0)));
        }
        builder.push(Stmt::Barrier(Barrier::Block));
        self.store_partials(builder, &softmax, &((share * query_panel.rows + own_rows) * tile.sums_pitch()));
        builder.push(Stmt::Barrier(Barrier::Block));
        epilogue_writer.write(builder, |builder, ramp, place| self.merge(builder, analysis, ramp, place));
    }

    /// Calls `multiply`, which fills `sums`, and applies the scores' epilogue. `first` is the warp's first query and
    /// key. Returns the scores of each of the thread's rows, with minus infinity past the last key.
    fn score(
        &self,
        builder: &mut Builder,
        analysis: &EvalAnalysis<'a>,
        sums: &Accumulators,
        (coordinates, first): (&[Index], [Index; 2]),
        multiply: impl FnOnce(&mut Builder),
    ) -> Vec<Vec<Node>> {
        let ([queries, keys, _], cell) = (&self.operands, self.tile.leaf.cell());
        let (own, is_whole) = (coordinates.len() - 1, (keys.rows() % self.tile.panels()[1].rows).is(0));
        let key = |key: Index| match is_whole {
            true => (key, None),
            false => {
                let within = in_bounds(builder, &[(&key, &keys.rows())]);
                (bind_index(builder, &clamped(builder, &key, &keys.rows()), &keys.rows()), within)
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
        // Load the mask first, so that the product hides its latency.
        let (mut values, operands): (_, Vec<&Expr>) =
            (Values::new(builder, analysis, &[]), prefetchable_loads(keys.eval));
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

    /// A butterfly reduction over the threads that share a row.
    fn along_row(&self, builder: &mut Builder, op: Op, own: Node) -> Node {
        self.tile.leaf.row_lane_bits().iter().fold(own, |own, &bit| {
            let other = warp_op(builder, Warp::Exchange(bit), &[own], FLOAT);
            builder.apply(op, &[own, other])
        })
    }

    /// One step of the online softmax: updates the maxima, rescales the sums, and leaves the exponentials in `powers`.
    fn advance(&self, builder: &mut Builder, softmax: &OnlineSoftmax, powers: &Accumulators, scores: Vec<Vec<Node>>) {
        let mut scales = Vec::new();
        for (row, scores) in scores.into_iter().enumerate() {
            let [before, total] = [&softmax.max, &softmax.totals].map(|registers| builder.get(registers[row]));
            let own = fold(builder, Op::Max, scores.iter().copied().chain([before]));
            let max = self.along_row(builder, Op::Max, own);
            let shift = shift(builder, max);
            // Use the old maximum, not its shift: while it is minus infinity the scale must be 0, and a shift of 0
            // could overflow.
            let scale = exp_difference(builder, before, shift);
            let exponentials: Vec<Node> =
                scores.into_iter().map(|score| exp_difference(builder, score, shift)).collect();
            let added = fold(builder, Op::Add, exponentials.iter().copied());
            let total = builder.apply(Op::Fma, &[total, scale, added]);
            builder.push(Stmt::Set { register: softmax.max[row], value: max });
            builder.push(Stmt::Set { register: softmax.totals[row], value: total });
            for (&register, lanes) in powers.cells[row].iter().zip(exponentials.chunks(self.tile.leaf.cell() as usize))
            {
                let value = builder.kernel.nodes.build(lanes.to_vec());
                builder.push(Stmt::Set { register, value });
            }
            scales.push(scale);
        }
        softmax.sums.update(builder, |builder, [row, _], sum| builder.apply(Op::Mul, &[sum, scales[row]]));
    }

    /// Stores the warp's sums, maxima and totals to shared memory at `start`.
    fn store_partials(&self, builder: &mut Builder, softmax: &OnlineSoftmax, start: &Index) {
        let (pitch, end) = (self.tile.sums_pitch(), self.tile.panels()[2].rows);
        softmax.sums.store(builder, Type::F32, start, pitch);
        for (n, row) in softmax.sums.rows.iter().enumerate() {
            let [max, total] = [&softmax.max, &softmax.totals].map(|registers| builder.get(registers[n]));
            let total = self.along_row(builder, Op::Add, total);
            let pair = builder.kernel.nodes.build(vec![max, total]);
            let offset = start + row * pitch + end;
            when_in_bounds(builder, &[(&softmax.sums.columns[0], &Index::ONE)], |builder| {
                store_shared(builder, &offset, pair)
            });
        }
    }

    /// The normalised weighted sum at a ramp, merged from the partial results of the warps that split the keys.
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
            let [max, total] = [0, 1].map(|lane| builder.kernel.nodes.lane(pair, lane));
            [max, total, load_shared(builder, &(start + &column), Type::F32, ramp.count)]
        };
        let shares: Vec<[Node; 3]> = (0..tile.split).map(share).collect();
        let whole_row = Ramp::new([&ramp.coordinates[..ramp.axis], &[Index::ZERO]].concat(), ramp.axis, 1);
        let finished = |builder: &mut Builder, n: usize, reduced: Node| {
            finished(&mut Values::new(builder, &analysis[n], &[]), &self.attention.evals[n], &whole_row, reduced)
        };
        let max = fold(builder, Op::Max, shares.iter().map(|share| share[0]));
        let subtracted = finished(builder, 1, max);
        let scales: Vec<Node> = shares.iter().map(|share| exp_difference(builder, share[0], subtracted)).collect();
        let [total, sums] = [1, 2].map(|part| {
            let terms = shares.iter().zip(&scales).map(|(share, &scale)| builder.apply(Op::Mul, &[share[part], scale]));
            let terms: Vec<Node> = terms.collect();
            fold(builder, Op::Add, terms)
        });
        let total = finished(builder, 2, total);
        let (sums, zero) = (builder.apply(self.attention.normalise, &[sums, total]), number(builder, 0.0));
        let has_keys = in_bounds(builder, &[(&Index::ZERO, &self.operands[1].rows())]);
        // Without a scale, every share is a NaN or 0.
        let has_scale = self.attention.clears_nans.then(|| {
            let one = number(builder, 1.0);
            let scale = builder.apply(self.attention.normalise, &[one, total]);
            let size = builder.apply(Op::Abs, &[scale]);
            builder.apply(Op::Lt, &[zero, size])
        });
        has_keys.into_iter().chain(has_scale).fold(sums, |sums, holds| builder.apply(Op::Select, &[holds, sums, zero]))
    }
}

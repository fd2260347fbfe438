//! Attention with a running softmax.
//!
//! A tile takes a band of queries, one in each lane, through the keys a block at a time. Keys and values are then only
//! broadcast, so they are read where they lie, and the softmax combines no lanes. The tile keeps each query's greatest
//! score so far, and rescales its sums when that rises. A block that a mask hides from the whole band is skipped.

mod pattern;

use coco::expr::{Access, Form};
use coco::index::{Var, map};
use coco::schedule::Nest;
use coco::spec::Spec;
use coco::{Accumulator, Eval, Expr, Function, Index, ObjectId, Op, Role, Type, Uses, Work};
use lowering::nest::{Nester, at_least};

use crate::plan::blocks::even_chunk;
use crate::plan::machine::Machine;
use pattern::{Attention, GREATEST, SCORES, TOTAL, WEIGHTED, adds_mask};

/// The queries in a band. Each key is read from a distant cache once for so many products.
const BAND: i64 = 64;

/// The share of the level 2 cache for a block's scores. Its keys and values take about as much each.
const SCORES_SHARE: f64 = 1.0 / 16.0;

/// The most keys in a block where a mask may hide it. Smaller blocks follow a causal mask's diagonal more closely.
const MOST_MASKED: i64 = 128;

/// A mask hides a key if it lowers the score by this much, which no product makes up for.
const HIDDEN: f64 = 1e30;

pub fn nests(function: &mut Function, uses: &Uses, spec: &Spec) -> Vec<Nest> {
    let found: Vec<_> = (0..function.body.len()).filter_map(|at| Attention::at(function, uses, at)).collect();
    let (lanes, mut nests) = (i64::from(spec.vector_bits() / 32), Vec::<Nest>::new());
    // Fewer queries would leave most lanes idle.
    let least = lanes / 2;
    for attention in found {
        let Attention { tiling, queries, .. } = &attention;
        let (fewest, most) = function.ranges().bounds(&tiling.cuts[*queries].tiles);
        let is_taken = |nest: &Nest| nest.replaces.iter().any(|position| tiling.positions.contains(position));
        // Where one block holds all the keys, a chain keeps the scores as near, and needs no transposing.
        let keys = tiling.evals[SCORES].extents[attention.key_axis].fixed();
        let is_short = fewest == most && keys.is_some_and(|keys| keys <= fitting_keys(spec));
        if most < least || is_short || nests.iter().any(is_taken) {
            continue;
        }
        let test = (fewest < least).then(|| at_least(&tiling.cuts[*queries].tiles, least));
        let mut works = Writer::new(function, &attention, lanes, test.clone()).write(spec);
        works.extend(test.map(|test| {
            let mut rows = tiling.group(function);
            rows.tiles.push(Index::ONE - test);
            Work::Group(rows)
        }));
        nests.push(Nest { replaces: tiling.positions.clone(), works });
    }
    nests
}

/// The most keys in a block.
fn fitting_keys(spec: &Spec) -> i64 {
    ((Machine::new(spec).caches[1] * SCORES_SHARE) as i64 / 4 / BAND).max(4)
}

struct Writer<'a> {
    nester: Nester<'a>,
    attention: &'a Attention,
    /// The coordinate along each shared axis. For the queries it is the band's first.
    origin: Vec<Index>,
    /// The lanes of a local.
    band: i64,
    /// The queries in this band, and those rounded up to whole vectors.
    queries: Index,
    width: Index,
    /// All the queries, rounded up to whole vectors.
    padded: Index,
    /// What must run before the Group.
    before: Vec<Work>,
}

fn number(value: f64) -> Expr {
    Expr::number(Type::F32, value)
}

fn exp(x: Expr) -> Expr {
    Expr::apply(Op::Exp, [x])
}

fn select(test: Op, [a, b]: [&Expr; 2], then: Expr, otherwise: Expr) -> Expr {
    Expr::apply(Op::Select, [Expr::apply(test, [a.clone(), b.clone()]), then, otherwise])
}

/// The expression with this in place of its accumulator.
fn given(expr: &Expr, sum: &Expr) -> Expr {
    expr.rewrite(&mut |part| if let Form::Acc(..) = part.form() { sum.clone() } else { part })
}

fn acc() -> Expr {
    Expr::acc(0, Type::F32)
}

impl<'a> Writer<'a> {
    fn new(function: &'a mut Function, attention: &'a Attention, lanes: i64, test: Option<Index>) -> Self {
        let (cuts, along) = (&attention.tiling.cuts, attention.queries);
        let (count, vectors) = (&cuts[along].tiles, cuts[along].tiles.div_ceil(lanes));
        let band = function.ranges().bounds(&vectors).1.min((BAND / lanes).max(1)) * lanes;
        let mut tiles: Vec<Index> = cuts.iter().map(|cut| cut.tiles.clone()).collect();
        tiles.remove(along);
        let mut origin: Vec<Index> = (0..tiles.len()).map(|n| Var::Tile(n).into()).collect();
        let own = Index::from(Var::Tile(tiles.len()));
        origin.insert(along, &own * band);
        tiles.extend([count.div_ceil(band)].into_iter().chain(test));
        let (queries, width) =
            ((count - &own * band).lesser(band), (&vectors - own * (band / lanes)).lesser(band / lanes) * lanes);
        Writer {
            nester: Nester::new(function, tiles),
            attention,
            origin,
            band,
            queries,
            width,
            padded: vectors * lanes,
            before: Vec::new(),
        }
    }

    fn eval(&self, member: usize) -> &'a Eval {
        &self.attention.tiling.evals[member]
    }

    /// The axes of one of the six Evals at this query of the band, with these further axes set.
    fn axes(&self, member: usize, query: &Index, own: impl IntoIterator<Item = (usize, Index)>) -> Vec<Index> {
        let mut axes = vec![Index::ZERO; self.eval(member).axes().len()];
        for (n, (cut, origin)) in self.attention.tiling.cuts.iter().zip(&self.origin).enumerate() {
            axes[cut.axes[member]] = if n == self.attention.queries { origin + query } else { origin.clone() };
        }
        own.into_iter().for_each(|(axis, index)| axes[axis] = index);
        axes
    }

    /// A local with these axes, and then one along the band.
    fn local(&mut self, shape: &[Index]) -> ObjectId {
        self.nester.bag(Type::F32, [shape, &[self.band.into()]].concat(), Role::Local)
    }

    /// A load at these axes of the Eval that reads it.
    fn load(&self, object: ObjectId, axes: &[usize]) -> Expr {
        self.nester.function.load(object, axes.iter().map(|&axis| Index::axis(axis)).collect())
    }

    /// An Eval over these extents, and then over the band's lanes.
    fn fill(&self, object: ObjectId, extents: &[Index], value: Expr) -> Eval {
        self.nester.fill(object, [extents, std::slice::from_ref(&self.width)].concat(), value)
    }

    fn reduce(
        &self,
        object: ObjectId,
        extents: &[Index],
        reduction: &[Index],
        [init, update, value]: [Expr; 3],
    ) -> Eval {
        self.fill(object, extents, value).reducing(reduction.to_vec(), vec![Accumulator { init, update }])
    }

    /// Replaces each largest part that loads by query, such as a mask, by a load from a copy that has the queries
    /// innermost and fills whole vectors.
    fn by_lanes(&mut self, expr: &Expr, member: usize) -> Expr {
        let (eval, query) = (self.eval(member), self.attention.tiling.cuts[self.attention.queries].axes[member]);
        if !expr.parts().iter().any(|part| part.as_load().is_some() && part.uses_axis(query)) {
            return expr.clone();
        }
        if expr.uses_acc() {
            return expr.with_children(expr.children().into_iter().map(|it| self.by_lanes(it, member)).collect());
        }
        let others = (0..eval.extents.len()).filter(|&axis| axis != query && expr.uses_axis(axis));
        let used: Vec<usize> = others.chain([query]).collect();
        let mut shape: Vec<Index> = used.iter().map(|&axis| eval.extents[axis].clone()).collect();
        let mut axes = vec![Index::ZERO; eval.extents.len()];
        used.iter().enumerate().for_each(|(n, &axis)| axes[axis] = Index::axis(n));
        (shape[used.len() - 1], axes[query]) = (self.padded.clone(), axes[query].lesser(&eval.extents[query] - 1));
        let (copy, outer) = (self.nester.bag(expr.ty(), shape.clone(), Role::Temporary), self.nester.function.ranges());
        let value = expr.map_indices(&|index| outer.with_axes(&shape).simplify(&index.at(&axes)));
        self.before.push(Work::Eval(self.nester.fill(copy, shape, value)));
        self.load(copy, &used)
    }

    /// The first value and the epilogue of one of the six Evals, at these axes.
    fn ends(&mut self, member: usize, axes: &[Index]) -> [Expr; 2] {
        let eval = self.eval(member);
        [&eval.accumulators[0].init, &eval.value]
            .map(|expr| self.by_lanes(expr, member).map_indices(&|index| index.at(axes)).cast(Type::F32))
    }

    /// A local of the band's queries, with zeros in the spare lanes.
    fn pack_queries(&mut self) -> ObjectId {
        let scores = self.eval(SCORES);
        let (depth, lane) = (&scores.reduction, scores.reduction.len());
        let axes = self.axes(SCORES, &Index::axis(lane), (0..lane).map(|n| (scores.extents.len() + n, Index::axis(n))));
        let (local, value) = (self.local(depth), self.attention.factors[0].map_indices(&|index| index.at(&axes)));
        self.nester.push(self.nester.fill(local, [depth, std::slice::from_ref(&self.queries)].concat(), value));
        if !self.nester.ranges().equal(&self.width, &self.queries) {
            let mut spare = self.nester.fill(local, [depth, &[&self.width - &self.queries][..]].concat(), number(0.0));
            spare.store.indices[lane] = Index::axis(lane) + &self.queries;
            self.nester.push(spare);
        }
        local
    }

    fn write(mut self, spec: &Spec) -> Vec<Work> {
        let Attention { key_axis, column_axis, factors: [_, key, value], .. } = self.attention;
        let (scores, weighted, [i0, i1, i2]) = (self.eval(SCORES), self.eval(WEIGHTED), [0, 1, 2].map(Index::axis));
        let (keys, columns) = (&scores.extents[*key_axis], &[weighted.extents[*column_axis].clone()]);
        let [init, epilogue] = [&scores.accumulators[0].init, &scores.value].map(|it| self.by_lanes(it, SCORES));
        let epilogue = epilogue.rewrite(&mut |part| part.by_reciprocal());
        let mask = Some(given(&epilogue, &init).cast(Type::F32))
            .filter(|mask| mask.uses_axis(*key_axis) && adds_mask(&epilogue));
        let most = fitting_keys(spec).min(if mask.is_some() { MOST_MASKED } else { i64::MAX });
        let size = keys.fixed().map_or(most, |keys| even_chunk(keys.max(1), most));
        let blocks = self.nester.ranges().simplify(&keys.div_ceil(size));
        let is_running = !blocks.is(1);

        let queries = self.pack_queries();
        let [greatest, risen, shift, fading, total, scale] = [(); 6].map(|()| self.local(&[]));
        let [block, powers, sums] = [&[size.into()], &[size.into()], columns].map(|shape| self.local(shape));
        let [least, adjusted] = self.ends(GREATEST, &self.axes(GREATEST, &i0, []));
        if is_running {
            self.nester.push(self.fill(greatest, &[], least.clone()));
            self.nester.push(self.fill(total, &[], number(0.0)));
            self.nester.push(self.fill(sums, columns, number(0.0)));
        }
        // The shift of a query that has no finite score so far is 0, which makes no NaN of an infinity.
        let finite = |x: Expr| {
            select(Op::Lt, [&Expr::apply(Op::Abs, [x.clone()]), &number(f64::INFINITY)], x.clone(), number(0.0))
        };
        let counter = is_running.then(|| self.nester.open(&blocks));
        let first = counter.clone().unwrap_or(Index::ZERO) * size;
        let count = &[(keys - &first).lesser(size)];
        let mut body = Vec::new();

        let depth = (0..scores.reduction.len()).map(|n| (scores.extents.len() + n, Index::axis(2 + n)));
        let axes = self.axes(SCORES, &i1, depth.chain([(*key_axis, &first + &i0)]));
        let at = |expr: &Expr| expr.map_indices(&|index| index.at(&axes));
        let query = self.load(queries, &(2..2 + scores.reduction.len()).chain([1]).collect::<Vec<_>>());
        let product = [at(&init), acc() + at(key) * query, at(&epilogue).cast(Type::F32)];
        body.push(self.reduce(block, count, &scores.reduction, product));
        // A NaN may be passed over here, since its power is one too.
        let larger = |x: Expr| select(Op::Lt, [&acc(), &x], x.clone(), acc());
        let (before, top) = if is_running { (self.load(greatest, &[0]), risen) } else { (least, greatest) };
        body.push(self.reduce(top, &[], count, [before.clone(), larger(self.load(block, &[1, 0])), acc()]));
        body.push(self.fill(shift, &[], finite(self.load(top, &[0]))));
        if is_running {
            body.push(self.fill(fading, &[], exp(before - self.load(shift, &[0]))));
            body.push(self.fill(greatest, &[], self.load(risen, &[0])));
        }
        let carried = |local, axes: &[usize]| match is_running {
            true => self.load(local, axes) * self.load(fading, &axes[axes.len() - 1..]),
            false => number(0.0),
        };
        body.push(self.fill(powers, count, exp(self.load(block, &[0, 1]) - self.load(shift, &[1]))));
        body.push(self.reduce(total, &[], count, [carried(total, &[0]), acc() + self.load(powers, &[1, 0]), acc()]));
        let axes = self.axes(WEIGHTED, &i1, [(*column_axis, i0.clone()), (weighted.extents.len(), &first + i2)]);
        let term = value.map_indices(&|index| index.at(&axes)) * self.load(powers, &[2, 1]);
        body.push(self.reduce(sums, columns, count, [carried(sums, &[0, 1]), acc() + term, acc()]));

        if let Some(mask) = mask.filter(|_| is_running) {
            let axes = self.axes(SCORES, &i0, [(*key_axis, &first + &i1)]);
            let (mask, highest) = (mask.map_indices(&|index| index.at(&axes)), self.local(&[]));
            let raised = Expr::apply(Op::Max, [acc(), mask]);
            let bound = self.load(greatest, &[0]) - number(HIDDEN);
            let is_low = select(Op::Lt, [&acc(), &bound], number(0.0), number(1.0));
            let seen = select(Op::Eq, [&acc(), &number(f64::NEG_INFINITY)], number(0.0), is_low);
            self.nester.push(self.reduce(highest, &[], count, [number(f64::NEG_INFINITY), raised, seen]));
            let any = self.nester.bag(Type::F32, Vec::new(), Role::Local);
            let accumulators = vec![Accumulator { init: number(0.0), update: acc() + self.load(highest, &[0]) }];
            self.nester.push(self.nester.fill(any, Vec::new(), acc()).reducing(vec![self.width.clone()], accumulators));
            let is_seen = Expr::apply(Op::Lt, [number(0.0), self.load(any, &[])]);
            body.iter_mut().for_each(|eval| eval.condition = Some(is_seen.clone()));
        }
        body.into_iter().for_each(|eval| self.nester.push(eval));
        counter.into_iter().for_each(|_| self.nester.close());

        // The model's own shift may be another than the running one, as for a row that is masked throughout.
        let top = self.load(greatest, &[0]);
        let correction = exp(finite(top.clone()) - given(&adjusted, &top));
        let [start, finish] = self.ends(TOTAL, &self.axes(TOTAL, &i0, []));
        let divisor = given(&finish, &(start + self.load(total, &[0]) * correction.clone()));
        self.nester.push(self.fill(scale, &[], Expr::apply(self.attention.normalise, [correction, divisor])));
        let (scale, mut sum) = (self.load(scale, &[0]), self.load(sums, &[1, 0]) * self.load(scale, &[0]));
        if self.attention.clears_nans {
            // Without a scale, every share is a NaN or 0.
            sum = select(Op::Lt, [&number(0.0), &Expr::apply(Op::Abs, [scale])], sum, number(0.0));
        }
        let axes = self.axes(WEIGHTED, &i0, [(*column_axis, i1)]);
        let [init, value] =
            [&weighted.accumulators[0].init, &weighted.value].map(|it| it.map_indices(&|index| index.at(&axes)));
        let sum = if init.as_const().is_some_and(|init| init.to_f64() == 0.0) { sum } else { init + sum };
        let store = Access { object: weighted.store.object, indices: map::apply(&weighted.store.indices, &axes) };
        let extents = vec![self.queries.clone(), columns[0].clone()];
        self.nester.push(Eval { store, ..self.nester.fill(sums, extents, given(&value, &sum)) });
        self.before.push(Work::Group(self.nester.group));
        self.before
    }
}

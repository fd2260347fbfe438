//! Builds the Evals that replace one convolution.

mod fallback;

use coco::index::Var;
use coco::{Accumulator, Bag, Eval, Expr, Function, Group, Index, ObjectId, Op, Ranges, Role, Work};

use super::Plan;
use super::convolution::Convolution;
use super::transform::{Transform, select_nth};

/// What the last transform reads.
#[derive(Clone, Copy)]
enum Sums {
    /// The products themselves, since a 1-D convolution has no transform along the height.
    Products(ObjectId),
    Rows(ObjectId),
}

/// Builds the Evals for one box of tiles. The batch axes are the Group's tiles if there is one, and else each Eval's
/// first axes.
pub struct Stages<'a> {
    function: &'a mut Function,
    convolution: &'a Convolution,
    transforms: [Transform; 2],
    role: Role,
    /// The Group's tiles, if there is one.
    tiles: Vec<Index>,
    batch: Vec<Index>,
    /// The coordinates of the convolution's batch axes.
    image: Vec<Index>,
    /// The box's first tile and its size in tiles, down and across.
    origin: [Index; 2],
    size: [Index; 2],
    evals: Vec<Eval>,
}

impl<'a> Stages<'a> {
    pub fn new(function: &'a mut Function, convolution: &'a Convolution, plan: &Plan) -> Self {
        let (transforms, batch, space) = (plan.transforms, convolution.batch(), convolution.space());
        let whole = [0, 1].map(|n| function.ranges().simplify(&space[n].div_ceil(transforms[n].results())));
        let (image, origin) = ((0..batch.len()).map(Index::axis).collect(), [Index::ZERO, Index::ZERO]);
        let (tiles, evals, role) = (Vec::new(), Vec::new(), Role::Temporary);
        let mut stages =
            Stages { function, convolution, transforms, role, tiles, batch, image, origin, size: whole, evals };
        if let Some(size) = plan.boxes {
            stages.tiles = std::mem::take(&mut stages.batch);
            stages.image = (0..stages.tiles.len()).map(|n| Var::Tile(n).into()).collect();
            for (n, size) in size.into_iter().enumerate() {
                let count = stages.size[n].div_ceil(size);
                if !count.is(1) {
                    stages.origin[n] = Index::from(Var::Tile(stages.tiles.len())) * size;
                    stages.tiles.push(count);
                }
                stages.size[n] = size.into();
            }
            stages.role = Role::Local;
        }
        stages
    }

    /// The first axes after the batch's.
    fn axes<const N: usize>(&self) -> [Index; N] {
        std::array::from_fn(|n| Index::axis(self.batch.len() + n))
    }

    fn load(&self, object: ObjectId, indices: &[&Index]) -> Expr {
        let batch = (0..self.batch.len()).map(Index::axis);
        self.function.load(object, batch.chain(indices.iter().copied().cloned()).collect())
    }

    /// Adds an Eval that fills a new bag.
    fn compute(&mut self, shape: &[&Index], value: Expr) -> ObjectId {
        let shape = self.batch.iter().chain(shape.iter().copied()).cloned().collect();
        let bag = self.function.add_bag(Bag::new(value.ty(), shape, self.role.clone()));
        let object = self.function.add_whole(bag);
        self.evals.push(Eval::new(self.function, object, value));
        object
    }

    /// As [`Stages::compute`], with a reduction that has one accumulator for each `(op, term)`.
    fn reduce(&mut self, shape: &[&Index], reduction: Vec<Index>, folds: Vec<(Op, Expr)>, value: Expr) -> ObjectId {
        let object = self.compute(shape, value);
        let eval = self.evals.pop().expect("it was just added");
        self.evals.push(eval.reducing(reduction, accumulators(folds)));
        object
    }

    fn outer(&self) -> Ranges {
        Ranges { tiles: self.tiles.clone(), ..self.function.ranges() }
    }

    /// The position of the box's first output, and how many of its outputs lie within the image.
    fn results(&self) -> [[Index; 2]; 2] {
        let (space, steps) = (self.convolution.space(), self.transforms.map(Transform::results));
        let origin = [0, 1].map(|n| &self.origin[n] * steps[n]);
        let size = [0, 1].map(|n| (&space[n] - &origin[n]).lesser(&self.size[n] * steps[n]));
        [origin, size]
    }

    /// Builds all stages. For floats, `bias_energy` is [`Convolution::bias_energy`], and a fallback is added.
    pub fn write(mut self, weights: Vec<u8>, bias_energy: Option<f32>) -> Vec<Work> {
        let ([down, across], [height, width]) = (self.transforms, self.size.clone());
        let (step, [high, wide]) = (across.results(), self.transforms.map(|each| Index::from(each.points())));
        let [inputs, outputs] = self.convolution.channels().map(Index::from);
        let (convolution, image, origin) = (self.convolution, self.image.clone(), self.origin.clone());
        let pixel = |row: &Index, tap: i64, column: &Index, channel: &Index| {
            convolution.data(&image, [(&origin[0] + row) * down.results() + tap, &origin[1] * step + column], channel)
        };

        let [point, row, column, channel] = self.axes();
        let columns = (down.taps > 1).then(|| {
            let values = down.forward(|tap| pixel(&row, tap, &column, &channel));
            self.compute(&[&high, &height, &(&width * step + (across.taps - 1)), &inputs], select_nth(&point, values))
        });

        let is_accurate = bias_energy.map(|energy| self.is_accurate(energy));

        let [first, second, row, column, channel, input] = self.axes();
        let values = across.forward(|tap| match (columns, &column * step + tap) {
            (Some(columns), at) => self.load(columns, &[&first, &row, &at, &channel]),
            (None, at) => pixel(&row, 0, &at, &channel),
        });
        let data = self.compute(&[&high, &wide, &height, &width, &inputs], select_nth(&second, values));

        let (ty, shape) = (convolution.sum(), vec![high.clone(), wide.clone(), inputs.clone(), outputs.clone()]);
        let weights = self.function.add_bag(Bag::new(convolution.factor(), shape, Role::Constant(weights.into())));
        let weights = self.function.add_whole(weights);
        let weight = self.function.load(weights, vec![first.clone(), second.clone(), input.clone(), channel.clone()]);
        let product = self.load(data, &[&first, &second, &row, &column, &input]).cast(ty) * weight.cast(ty);
        let shape = [&high, &wide, &height, &width, &outputs];
        let products = self.reduce(&shape, vec![inputs], vec![(Op::Add, product)], Expr::acc(0, ty));

        let [row, within, point, column, channel] = self.axes();
        let rows = (down.taps > 1).then(|| {
            let values = down.backward(|first| self.load(products, &[&first.into(), &point, &row, &column, &channel]));
            self.compute(&[&height, &down.results().into(), &wide, &width, &outputs], select_nth(&within, values))
        });
        let rows = rows.map_or(Sums::Products(products), Sums::Rows);

        // The full tiles of each row, then the partial one at the image's edge.
        let ([_, length], shared) = (self.convolution.space(), self.evals.len());
        let (whole, rest) = (&length / step - &self.origin[1], length % step);
        self.finish(rows, Index::ZERO, whole.lesser(&width), step.into());
        if !rest.is(0) {
            self.finish(rows, whole.clone(), (width - whole).greater(0).lesser(1), rest);
        }
        if let Some(is_accurate) = is_accurate {
            self.evals[shared..].iter_mut().for_each(|eval| eval.condition = Some(is_accurate.clone()));
            self.fall_back(weights, is_accurate);
        }
        let alone = |eval: Eval| match eval.condition {
            Some(_) => Work::Group(Group::new(Vec::new(), vec![eval])),
            None => Work::Eval(eval),
        };
        match self.role {
            Role::Local => vec![Work::Group(Group::new(self.tiles, self.evals))],
            _ => self.evals.into_iter().map(alone).collect(),
        }
    }

    /// Adds the last output transform and the epilogue, for `count` tiles of each row from `first` on. Each stores its
    /// first `results` columns.
    fn finish(&mut self, from: Sums, first: Index, count: Index, results: Index) {
        let ([row, tile, within, channel], [tall, step]) = (self.axes(), self.transforms.map(Transform::results));
        let (tile, [_, [height, _]]) = (tile + first, self.results());
        let (Sums::Products(object) | Sums::Rows(object)) = from;
        let sums = self.transforms[1].backward(|point| match from {
            Sums::Products(_) => self.load(object, &[&Index::ZERO, &point.into(), &row, &tile, &channel]),
            Sums::Rows(_) => self.load(object, &[&(&row / tall), &(&row % tall), &point.into(), &tile, &channel]),
        });
        let place = [&self.origin[0] * tall + row, (&self.origin[1] + tile) * step + &within];
        let (value, store) = self.convolution.result(&self.image, place, &channel, select_nth(&within, sums));
        let extents = [&self.batch[..], &[height, count, results, self.convolution.channels()[1].into()]].concat();
        let outer = self.outer();
        let eval = Eval { store, ..Eval::new(self.function, object, value) };
        let axes = coco::index::map::identity(extents.len());
        self.evals.push(eval.with_axes(outer.simplify_all(&extents), Vec::new(), &axes, &outer));
    }
}

fn accumulators(folds: Vec<(Op, Expr)>) -> Vec<Accumulator> {
    let accumulator = |(n, (op, term)): (usize, (Op, Expr))| Accumulator {
        init: Expr::constant(op.identity(term.ty()).expect("a fold has one")),
        update: Expr::apply(op, [Expr::acc(n, term.ty()), term]),
    };
    folds.into_iter().enumerate().map(accumulator).collect()
}

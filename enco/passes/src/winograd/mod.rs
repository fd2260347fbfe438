//! `winograd`: computes a 3×3 convolution in tiles of 2×2 or 4×4 results, with 2.25 or 4 times fewer products.
//!
//! The data is transformed down the image and then across, multiplied by transformed weights at each of the tile's
//! points, and transformed back. Where the weights are small these five Evals run as a Group, a box of tiles at a time.

mod convolution;
mod plan;
mod transform;

use coco::expr::Access;
use coco::index::Var;
use coco::{Accumulator, Backend, Bag, Eval, Expr, Function, Group, Index, Instr, ObjectId, Result, Role, Type, Work};
use phase::Context;
use rayon::prelude::*;

use crate::eliminate_dead;
use convolution::Convolution;
use plan::Plan;
use transform::{Transform, choose};

pub fn run(function: &mut Function, cx: &mut Context, backend: &dyn Backend) -> Result<bool> {
    let (body, spec, always) = (std::mem::take(&mut function.body), cx.spec(), cx.option("tile")?);
    let prepare = |instr: &Instr| {
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &instr.work else { return None };
        let convolution = Convolution::of(function, eval)?;
        let plan = Plan::best(function, &convolution, backend, spec, always)?;
        let weights = plan.transform.weights(&convolution.weights(function)?);
        Some((convolution, plan, weights))
    };
    let prepared: Vec<_> = body.par_iter().map(prepare).collect();
    let count = prepared.iter().flatten().count();
    for (instr, prepared) in body.into_iter().zip(prepared) {
        let Some((convolution, plan, weights)) = prepared else {
            function.body.push(instr);
            continue;
        };
        let works = Stages::new(function, &convolution, &plan).write(weights);
        function.body.extend(works.into_iter().map(|work| Instr { work, nodes: instr.nodes.clone() }));
    }
    cx.count("winograd-convolutions", count);
    Ok(eliminate_dead::compact(function) || count > 0)
}

/// The Evals for one box of tiles. Their first axes are the batch's, unless those are the Group's.
struct Stages<'a> {
    function: &'a mut Function,
    convolution: &'a Convolution,
    transform: Transform,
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
    fn new(function: &'a mut Function, convolution: &'a Convolution, plan: &Plan) -> Self {
        let (transform, batch) = (plan.transform, convolution.batch());
        let whole = convolution.space().map(|extent| function.ranges().simplify(&extent.div_ceil(transform.results())));
        let (image, origin) = ((0..batch.len()).map(Index::axis).collect(), [Index::ZERO, Index::ZERO]);
        let (tiles, evals, role) = (Vec::new(), Vec::new(), Role::Temporary);
        let mut stages =
            Stages { function, convolution, transform, role, tiles, batch, image, origin, size: whole, evals };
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
        let bag = self.function.add_bag(Bag::new(Type::F32, shape, self.role.clone()));
        let object = self.function.add_whole(bag);
        self.evals.push(Eval::new(self.function, object, value));
        object
    }

    fn write(mut self, weights: Vec<u8>) -> Vec<Work> {
        let (transform, [height, width]) = (self.transform, self.size.clone());
        let (step, points) = (transform.results(), Index::from(transform.points()));
        let [inputs, outputs] = self.convolution.channels().map(Index::from);

        let [point, row, column, channel] = self.axes();
        let data = |tap: i64| {
            let place = [(&self.origin[0] + &row) * step + tap, &self.origin[1] * step + &column];
            self.convolution.data(&self.image, place, &channel)
        };
        let down =
            self.compute(&[&points, &height, &(&width * step + 2), &inputs], choose(&point, transform.forward(data)));

        let [first, second, row, column, channel, input] = self.axes();
        let across = transform.forward(|tap| self.load(down, &[&first, &row, &(&column * step + tap), &channel]));
        let data = self.compute(&[&points, &points, &height, &width, &inputs], choose(&second, across));

        let shape = vec![points.clone(), points.clone(), inputs.clone(), outputs.clone()];
        let weights = self.function.add_bag(Bag::new(Type::F32, shape, Role::Constant(weights.into())));
        let (weights, sum) = (self.function.add_whole(weights), Expr::acc(0, Type::F32));
        let weight = self.function.load(weights, vec![first.clone(), second.clone(), input.clone(), channel.clone()]);
        let update = sum.clone() + self.load(data, &[&first, &second, &row, &column, &input]) * weight;
        let products = self.compute(&[&points, &points, &height, &width, &outputs], sum);
        let product = self.evals.pop().expect("it was just added");
        self.evals
            .push(product.reducing(vec![inputs], vec![Accumulator { init: Expr::number(Type::F32, 0.0), update }]));

        let [row, within, point, column, channel] = self.axes();
        let up = transform.backward(|first| self.load(products, &[&first.into(), &point, &row, &column, &channel]));
        let rows = self.compute(&[&height, &step.into(), &points, &width, &outputs], choose(&within, up));

        // Whole tiles across, and then the one that the image ends in.
        let [_, length] = self.convolution.space();
        let (whole, rest) = (&length / step - &self.origin[1], length % step);
        self.finish(rows, Index::ZERO, whole.lesser(&width), step.into());
        if !rest.is(0) {
            self.finish(rows, whole.clone(), (width - whole).greater(0).lesser(1), rest);
        }
        match self.role {
            Role::Local => vec![Work::Group(Group { tiles: self.tiles, evals: self.evals })],
            _ => self.evals.into_iter().map(Work::Eval).collect(),
        }
    }

    /// Adds the Eval that gives the first `results` columns of `count` of the box's tiles, from `first` on.
    fn finish(&mut self, rows: ObjectId, first: Index, count: Index, results: Index) {
        let ([row, tile, within, channel], step) = (self.axes(), self.transform.results());
        let (tile, [height, _]) = (tile + first, self.convolution.space());
        let sums = self
            .transform
            .backward(|point| self.load(rows, &[&(&row / step), &(&row % step), &point.into(), &tile, &channel]));
        let place = [&self.origin[0] * step + row, (&self.origin[1] + tile) * step + &within];
        let (value, store): (Expr, Access) =
            self.convolution.result(&self.image, place, &channel, choose(&within, sums));
        let height = (height - &self.origin[0] * step).lesser(&self.size[0] * step);
        let extents = [&self.batch[..], &[height, count, results, self.convolution.channels()[1].into()]].concat();
        let outer = coco::Ranges { tiles: self.tiles.clone(), ..self.function.ranges() };
        let eval = Eval { store, ..Eval::new(self.function, rows, value) };
        let axes = coco::index::map::identity(extents.len());
        self.evals.push(eval.with_axes(outer.simplify_all(&extents), Vec::new(), &axes, &outer));
    }
}

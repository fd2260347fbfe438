//! Finds the boxes where Winograd would be inaccurate, and computes those by direct convolution.
//!
//! A tile's rounding errors are proportional to its largest input, and one NaN spreads to all its outputs. The direct
//! convolution recovers its weights from the transformed ones, so that the library need not store both.

use coco::expr::{Guard, Load};
use coco::{Bag, Expr, Index, ObjectId, Op, Role, Type};

use super::Stages;
use crate::winograd::transform::Transform;

/// The largest allowed ratio of a tile's mean window energy (sum of squares) to its smallest. The faintest window's
/// relative error grows with the square root of this, to about 1e-4. A lower limit would send more ordinary tiles to
/// the fallback.
const MOST_CONTRAST: f64 = 1024.0;

/// A recovered weight smaller than this, relative to the sum of its terms' magnitudes, is rounding error and was zero.
const NOISE: f64 = f32::EPSILON as f64 * 2.0;

impl Stages<'_> {
    /// Adds the Evals that test every tile of the box against [`MOST_CONTRAST`], and returns the result. `bias_energy`
    /// is added to the faintest window's energy. Any NaN or infinity gives false.
    pub(super) fn is_accurate(&mut self, bias_energy: f32) -> Expr {
        let ([origin, inside], taps) = (self.results(), self.convolution.taps());
        let ([height, width], steps) = (self.size.clone(), self.transforms.map(Transform::results));
        let [rows, columns] = [&height * steps[0], &width * steps[1]];
        let ([y, x, down, across], acc) = (self.axes(), |n| Expr::acc(n, Type::F32));

        let pixel = self.convolution.data(&self.image, [&origin[0] + &y, &origin[1] + &x], &down);
        let (shape, inputs) = ([&rows + (taps[0] - 1), &columns + (taps[1] - 1)], self.convolution.channels()[0]);
        let pixels =
            self.reduce(&shape.each_ref(), vec![inputs.into()], vec![(Op::Add, pixel.clone() * pixel)], acc(0));

        let pixel = self.load(pixels, &[&(&y + &down), &(&x + &across)]);
        let windows = self.reduce(&[&rows, &columns], taps.map(Index::from).into(), vec![(Op::Add, pixel)], acc(0));

        let place = [&y * steps[0] + down, &x * steps[1] + across];
        let window = self.load(windows, &place.each_ref());
        let guards = place.into_iter().zip(inside).map(|(index, extent)| Guard { index, extent }).collect();
        let load = window.as_load().expect("it is a load").clone();
        let stored = Expr::from(Load { guards, fill: f32::INFINITY.into(), ..load });
        let most = Expr::number(Type::F32, MOST_CONTRAST * (steps[0] * steps[1]) as f64);
        // In a bag, it lets layers of one shape share their kernel.
        let bias_energy = self.constant(Vec::new(), [bias_energy]);
        let excess = acc(0) - (acc(1) + self.function.load(bias_energy, Vec::new())) * most;
        let folds = vec![(Op::Add, window), (Op::Min, stored)];
        let excesses = self.reduce(&[&height, &width], steps.map(Index::from).into(), folds, excess);

        // One flag covers the whole batch, so the batch axes become reduction axes.
        let (excess, batch) = (self.load(excesses, &[&y, &x]), std::mem::take(&mut self.batch));
        let (tiles, is_accurate) =
            ([&batch[..], &[height, width]].concat(), Expr::apply(Op::Le, [acc(0), Expr::constant(0_f32)]));
        let is_accurate = self.reduce(&[], tiles, vec![(Op::Max, excess)], is_accurate);
        self.batch = batch;
        self.function.load(is_accurate, Vec::new())
    }

    /// Adds the Evals that recover the weights and convolve directly, which run where `is_accurate` is false.
    pub(super) fn fall_back(&mut self, transformed: ObjectId, is_accurate: Expr) {
        let (first, batch) = (self.evals.len(), std::mem::take(&mut self.batch));
        let [y, x, input, output, down, across] = self.axes();
        let [rows, columns] =
            self.transforms.map(|transform| self.constant(vec![transform.taps.into(); 2], transform.recovery()));
        let load = |object, indices: &[&Index]| self.load(object, indices);
        let factor = load(rows, &[&y, &down]) * load(columns, &[&x, &across]);
        let term = factor * load(transformed, &[&down, &across, &input, &output]);
        let ([sum, sizes], size) = ([0, 1].map(|n| Expr::acc(n, Type::F32)), |x| Expr::apply(Op::Abs, [x]));
        let is_noise = Expr::apply(Op::Le, [size(sum.clone()), sizes * Expr::number(Type::F32, NOISE)]);
        let weight = Expr::apply(Op::Select, [is_noise, Expr::constant(0_f32), sum]);
        let (taps, [inputs, outputs]) =
            (self.convolution.taps().map(Index::from), self.convolution.channels().map(Index::from));
        let folds = vec![(Op::Add, term.clone()), (Op::Add, size(term))];
        let weights = self.reduce(&[&taps[0], &taps[1], &inputs, &outputs], taps.to_vec(), folds, weight);

        self.batch = batch;
        let [_, _, output, down, across, input] = self.axes();
        let weight = self.function.load(weights, vec![down, across, input, output]);
        self.evals.push(self.convolution.direct(&self.batch, &self.image, self.results(), weight, &self.outer()));
        let condition = Expr::apply(Op::Not, [is_accurate]);
        self.evals[first..].iter_mut().for_each(|eval| eval.condition = Some(condition.clone()));
    }

    fn constant(&mut self, shape: Vec<Index>, elements: impl IntoIterator<Item = f32>) -> ObjectId {
        let bytes: Vec<u8> = elements.into_iter().flat_map(f32::to_le_bytes).collect();
        let bag = self.function.add_bag(Bag::new(Type::F32, shape, Role::Constant(bytes.into())));
        self.function.add_whole(bag)
    }
}

//! Recognises a dense 1-D or 2-D convolution of stride 1 with channels innermost, and rebuilds its input and its
//! epilogue at other coordinates. A *tap* is a position in the filter.

use coco::expr::{Access, Form, Guard};
use coco::index::{Var, map};
use coco::{Eval, Expr, Function, Index, Op, Ranges, Scalar, Type, rules};

use super::magnitudes::Magnitudes;
use crate::pack_weights;

pub struct Convolution {
    pub eval: Eval,
    /// `F32`, or a load of `I16`.
    data: Expr,
    weights: Expr,
    /// This field and the following ones are indices of the Eval's axes.
    batch: Vec<usize>,
    space: [usize; 2],
    taps: [usize; 2],
    /// In and out.
    channels: [usize; 2],
}

impl Convolution {
    pub fn of(function: &Function, eval: &Eval) -> Option<Convolution> {
        eval.factors().filter(|[a, _]| matches!(a.ty(), Type::F32 | Type::I32) && eval.reduction.len() > 1)?;
        // Add two axes of extent 1, which serve as the height of the image and of the filter in a 1-D convolution.
        let (flat, one) = (eval.extents.len(), [Index::ONE]);
        let old: Vec<Index> =
            (0..eval.axes().len()).map(|axis| Index::axis(if axis < flat { axis } else { axis + 2 })).collect();
        let eval = &eval.with_axes(
            [&eval.extents[..], &one].concat(),
            [&one, &eval.reduction[..]].concat(),
            &old,
            &function.ranges(),
        );
        let [a, b] = eval.factors()?;
        let (data, weights) = if function.is_constant(a) { (b, a) } else { (a, b) };
        let (data, weights) = match data.ty() {
            Type::F32 => (data, weights),
            _ => (
                data.as_widening().filter(|it| it.ty() == Type::I16 && it.as_load().is_some())?,
                weights.as_widening()?,
            ),
        };
        let [load] = data.parts().into_iter().filter_map(Expr::as_load).collect::<Vec<_>>()[..] else { return None };
        let (ranges, count) = (eval.ranges(&function.ranges()), eval.extents.len());
        let long = |axis: &usize| !ranges.axes[*axis].is(1);
        let unit = |access: &Access, axis: usize| {
            ranges.simplify(&function.offset(access)).stride(Var::Axis(axis)).is_some_and(|stride| stride.is(1))
        };
        let [output] = (0..count).filter(|&axis| weights.uses_axis(axis)).filter(long).collect::<Vec<_>>()[..] else {
            return None;
        };
        let simple = |expr: &Expr, axes: &[Index]| expr.map_indices(&|index| ranges.simplify(&index.at(axes)));
        let same = simple(data, &map::identity(ranges.axes.len()));
        // The output axis that this reduction axis slides along: the data depends only on their sum.
        let slides = |tap: usize| {
            (0..count).filter(|&axis| ranges.axes[tap].fixed().is_some() && same.uses_axis(axis)).find(|&axis| {
                let mut axes = map::identity(ranges.axes.len());
                (axes[axis], axes[tap]) = (Index::axis(axis) + Index::axis(tap), Index::ZERO);
                simple(&same, &axes) == same
            })
        };
        let (windows, rest): (Vec<_>, Vec<_>) =
            (count..ranges.axes.len()).filter(long).map(|tap| (tap, slides(tap))).partition(|each| each.1.is_some());
        let &[(input, _)] = &rest[..] else { return None };
        let ((down, y), (across, x)) = match windows[..] {
            [(down, y), (across, x)] => ((down, y?), (across, x?)),
            [(across, x)] => ((flat + 1, flat), (across, x?)),
            _ => return None,
        };
        let fixed = [input, output].iter().all(|&axis| ranges.axes[axis].fixed().is_some_and(|extent| extent > 0));
        let dense = y != x && !same.uses_axis(output) && unit(&load.access, input) && unit(&eval.store, output);
        let steady = [load.access.object, eval.store.object].map(|object| function.bag_of(object));
        let steady = steady.iter().all(|bag| !bag.role.is_mutable() && !function.is_data_dependent(&bag.shape));
        (function.is_constant(weights) && load.lookups.is_empty() && fixed && dense && steady).then(|| Convolution {
            eval: eval.clone(),
            weights: simple(weights, &map::identity(ranges.axes.len())),
            data: same.clone(),
            batch: (0..count).filter(|axis| ![y, x, output].contains(axis)).filter(long).collect(),
            space: [y, x],
            taps: [down, across],
            channels: [input, output],
        })
    }

    pub fn batch(&self) -> Vec<Index> {
        self.batch.iter().map(|&axis| self.eval.extents[axis].clone()).collect()
    }

    pub fn space(&self) -> [Index; 2] {
        self.space.map(|axis| self.eval.extents[axis].clone())
    }

    pub fn taps(&self) -> [i64; 2] {
        self.taps.map(|axis| self.eval.axes()[axis].constant())
    }

    pub fn channels(&self) -> [i64; 2] {
        self.channels.map(|axis| self.eval.axes()[axis].constant())
    }

    /// The type of the transformed data and weights.
    pub fn factor(&self) -> Type {
        self.data.ty()
    }

    /// The type of the weights as they are.
    pub fn weight(&self) -> Type {
        self.weights.ty()
    }

    /// The type of the products.
    pub fn sum(&self) -> Type {
        self.eval.accumulators[0].init.ty()
    }

    /// The number of dimensions that the filter extends in: 1 or 2.
    pub fn sides(&self) -> u32 {
        self.taps().iter().filter(|&&taps| taps > 1).count() as u32
    }

    /// Whether the four-point transforms of integer data and weights fit 16 bits, and the scaled result 32.
    /// Intermediate sums may wrap.
    pub fn fits(&self, function: &Function, magnitudes: &Magnitudes, weights: &[f32]) -> bool {
        let Some(load) = self.data.as_load() else { return false };
        let (data, taps) = (magnitudes.of_load(function, load) << self.sides(), self.taps().iter().product::<i64>());
        let weight = weights.iter().fold(0.0, |most: f32, weight| most.max(weight.abs())) as i128;
        let window = weight * i128::from(taps.max(1 << self.sides()));
        data.max(window) <= Type::I16.limits().1
            && data * window * i128::from(self.channels()[0]) <= Type::I32.limits().1
    }

    /// The weights, row-major by filter row, filter column, input channel and output channel.
    pub fn weights(&self, function: &Function) -> Option<Vec<f32>> {
        let axes =
            [self.taps, self.channels].concat().into_iter().map(|axis| (axis, self.eval.axes()[axis].constant()));
        let bytes = pack_weights::row_major(function, &self.weights, axes.collect())?;
        Some(match self.weights.ty() {
            Type::F32 => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            ty => bytes.chunks(ty.bytes()).map(|bytes| Scalar::read(ty, bytes).to_int() as i32 as f32).collect(),
        })
    }

    /// The energy (sum of squares) that an input window needs for its result to be about as large as the median bias.
    /// In a fainter window the bias dominates, and hides rounding errors.
    pub fn bias_energy(&self, function: &Function, weights: &[f32]) -> f32 {
        let (init, [_, output]) = (&self.eval.accumulators[0].init, self.channels);
        let by_channel = (0..self.eval.extents.len()).all(|axis| axis == output || !init.uses_axis(axis));
        let axes = vec![(output, self.channels()[1])];
        let bytes = (function.is_constant(init) && by_channel).then(|| pack_weights::row_major(function, init, axes));
        let Some(bytes) = bytes.flatten() else { return 0.0 };
        let mut squares: Vec<f32> =
            bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).powi(2)).collect();
        squares.sort_by(f32::total_cmp);
        let weight = weights.iter().map(|&weight| f64::from(weight).powi(2)).sum::<f64>() / weights.len() as f64;
        (f64::from(squares[squares.len() / 2]) / weight) as f32
    }

    /// The direct convolution for `size` results from `origin` on. Its output axes are `batch`, row, column and
    /// channel, and its reduction axes are filter row, filter column and input channel. `weight` is in terms of those.
    pub fn direct(
        &self,
        batch: &[Index],
        image: &[Index],
        [origin, size]: [[Index; 2]; 2],
        weight: Expr,
        outer: &Ranges,
    ) -> Eval {
        let [row, column, channel, down, across, input] = std::array::from_fn(|n| Index::axis(batch.len() + n));
        let mut axes = self.axes(image, &[&origin[0] + row, &origin[1] + column], &channel);
        (axes[self.taps[0]], axes[self.taps[1]], axes[self.channels[0]]) = (down, across, input);
        let ([down, across], [inputs, outputs]) = (self.taps().map(Index::from), self.channels().map(Index::from));
        let extents = outer.simplify_all(&[batch, &size, &[outputs]].concat());
        let mut eval = self.eval.with_axes(extents, vec![down, across, inputs], &axes, outer);
        let ranges = eval.ranges(outer);
        let data = self.data.map_indices(&|index| ranges.simplify(&index.at(&axes)));
        eval.accumulators[0].update = Expr::acc(0, Type::F32) + data * weight;
        eval
    }

    /// The values of the Eval's axes at this output position, with the taps at 0.
    fn axes(&self, image: &[Index], place: &[Index; 2], channel: &Index) -> Vec<Index> {
        let mut axes = vec![Index::ZERO; self.eval.axes().len()];
        self.batch
            .iter()
            .zip(image)
            .chain(self.space.iter().zip(place))
            .for_each(|(&axis, at)| axes[axis] = at.clone());
        self.channels.iter().for_each(|&axis| axes[axis] = channel.clone());
        axes
    }

    /// An element of the padded input. It is guarded, so `place` may lie past the end.
    pub fn data(&self, image: &[Index], place: [Index; 2], channel: &Index) -> Expr {
        let axes = self.axes(image, &place, channel);
        let bounded = self.data.rewrite(&mut |part| {
            let Some(mut load) = part.as_load().cloned() else { return part };
            if load.guards.is_empty() {
                load.fill = Scalar::zero(part.ty());
            }
            for (axis, taps) in self.space.into_iter().zip(self.taps()) {
                if taps > 1 && !load.guards.iter().any(|guard| guard.index.uses_axis(axis)) {
                    load.guards.push(Guard { index: Index::axis(axis), extent: &self.eval.extents[axis] + (taps - 1) });
                }
            }
            load.into()
        });
        bounded.map_indices(&|index| index.at(&axes))
    }

    /// The epilogue applied to `sum` at an output position, and the access that stores it.
    pub fn result(&self, image: &[Index], place: [Index; 2], channel: &Index, sum: Expr) -> (Expr, Access) {
        let axes = self.axes(image, &place, channel);
        let [init, value] =
            [&self.eval.accumulators[0].init, &self.eval.value].map(|expr| expr.map_indices(&|index| index.at(&axes)));
        let sum = match sum.ty() {
            Type::F32 => sum,
            ty => Expr::apply(Op::Shr, [sum, Expr::number(ty, self.sides().into())]),
        };
        let total = rules::simplify(&(sum + init));
        let value = value.rewrite(&mut |part| if let Form::Acc(..) = part.form() { total.clone() } else { part });
        (value, Access { object: self.eval.store.object, indices: map::apply(&self.eval.store.indices, &axes) })
    }
}

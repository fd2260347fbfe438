//! Measures how far a tensor is from the one that is expected, and judges that against a tolerance.

use coco::Scalar;
use coco::evaluate::Tensor;

use crate::distance;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// The root mean square of the error is at most `absolute` plus `relative` times that of the expected values.
    Norm { relative: f64, absolute: f64 },
    /// No integer is further than this from the expected one.
    Steps(u64),
}

impl Tolerance {
    pub fn allows(self, difference: &Difference) -> bool {
        difference.misplaced == 0
            && match self {
                Self::Norm { relative, absolute } => difference.error <= absolute + relative * difference.size,
                Self::Steps(steps) => difference.steps.is_some_and(|most| most <= steps),
            }
    }
}

/// Real values are `scale * (stored - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub scale: f64,
    pub zero_point: f64,
}

impl Scale {
    pub const NONE: Self = Self { scale: 1.0, zero_point: 0.0 };

    pub fn real(self, element: Scalar) -> f64 {
        (element.to_f64() - self.zero_point) * self.scale
    }
}

/// Every figure is of real values, and over the elements that are finite in both tensors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Difference {
    pub elements: usize,
    /// How many are not equal.
    pub differing: usize,
    pub largest_absolute: f64,
    /// Over the elements that are not expected to be zero.
    pub largest_relative: f64,
    /// The root mean square of the error.
    pub error: f64,
    /// The root mean square of the expected values.
    pub size: f64,
    pub cosine: f64,
    /// The largest difference between stored integers.
    pub steps: Option<u64>,
    pub nans: usize,
    pub expected_nans: usize,
    /// The elements that are a NaN or an infinity in one tensor, and something else in the other.
    pub misplaced: usize,
}

impl Difference {
    /// `pairs` has each element with the expected one.
    pub fn of(pairs: impl Iterator<Item = (Scalar, Scalar)> + Clone, scale: Scale) -> Self {
        // Sums are of values in this unit, so that no square overflows.
        let reals = pairs.clone().flat_map(|(got, expected)| [scale.real(got).abs(), scale.real(expected).abs()]);
        let unit = reals.filter(|real| real.is_finite()).fold(f64::MIN_POSITIVE, f64::max);
        let (mut found, [mut errors, mut gots, mut expecteds, mut products]) = (Self::default(), [0.0; 4]);
        for (got, expected) in pairs {
            let steps = (!got.ty().is_float()).then(|| got.to_int().abs_diff(expected.to_int()) as u64);
            let (got, expected) = (scale.real(got), scale.real(expected));
            let equal = steps.map_or(distance(got, expected) == 0.0, |steps| steps == 0);
            found.elements += 1;
            found.differing += usize::from(!equal);
            found.steps = found.steps.max(steps);
            found.nans += usize::from(got.is_nan());
            found.expected_nans += usize::from(expected.is_nan());
            if !(got.is_finite() && expected.is_finite()) {
                found.misplaced += usize::from(!equal);
                continue;
            }
            let error = (got - expected).abs();
            found.largest_absolute = found.largest_absolute.max(error);
            if expected != 0.0 {
                found.largest_relative = found.largest_relative.max(error / expected.abs());
            }
            let (got, expected) = (got / unit, expected / unit);
            errors += (got - expected).powi(2);
            gots += got * got;
            expecteds += expected * expected;
            products += got * expected;
        }
        let root_mean = |sum: f64| (sum / found.elements.max(1) as f64).sqrt() * unit;
        let cosine = if errors == 0.0 { 1.0 } else { products / (gots * expecteds).sqrt().max(f64::MIN_POSITIVE) };
        let steps = found.steps.or((found.elements == 0).then_some(0));
        Self { error: root_mean(errors), size: root_mean(expecteds), cosine, steps, ..found }
    }

    /// Between two tensors of one shape.
    pub fn between(got: &Tensor, expected: &Tensor, scale: Scale) -> Self {
        Self::of((0..got.elements().len()).map(|n| (element(got, n), element(expected, n))), scale)
    }

    /// The norm of the error over that of the expected values.
    pub fn relative_l2(&self) -> f64 {
        if self.error == 0.0 { 0.0 } else { self.error / self.size }
    }

    /// The relative L2 error, or infinity where a NaN or an infinity is out of place.
    pub fn severity(&self) -> f64 {
        if self.misplaced > 0 { f64::INFINITY } else { self.relative_l2() }
    }

    /// The worse of each figure, with counts added up.
    pub fn merge(&self, other: &Self) -> Self {
        let worse = if self.relative_l2() < other.relative_l2() { other } else { self };
        Self {
            elements: self.elements + other.elements,
            differing: self.differing + other.differing,
            largest_absolute: self.largest_absolute.max(other.largest_absolute),
            largest_relative: self.largest_relative.max(other.largest_relative),
            error: worse.error,
            size: worse.size,
            cosine: self.cosine.min(other.cosine),
            steps: self.steps.max(other.steps),
            nans: self.nans + other.nans,
            expected_nans: self.expected_nans + other.expected_nans,
            misplaced: self.misplaced + other.misplaced,
        }
    }
}

/// The element with this row-major number.
pub fn element(tensor: &Tensor, number: usize) -> Scalar {
    Scalar::read(tensor.ty, &tensor.data[number * tensor.ty.bytes()..])
}

//! Measures how far a tensor is from the one that is expected, and judges that against a tolerance.

use coco::evaluate::Tensor;
use coco::{Scalar, Type};

/// What the flags set. Where one is absent, the default for the type holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub relative: Option<f64>,
    pub absolute: Option<f64>,
    pub steps: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// The root mean square of the error is at most `absolute` plus `relative` times that of the expected values.
    Norm { relative: f64, absolute: f64 },
    /// No integer is further than this from the expected one.
    Steps(u64),
}

impl Tolerance {
    /// For a tensor of type `ty`, in a model that also computes in the float types `others`: the coarsest decides.
    pub fn new(ty: Type, quantised: bool, others: impl Iterator<Item = Type>, flags: Overrides) -> Self {
        let by_norm =
            ty.is_float() || quantised && flags.steps.is_none() && flags.relative.or(flags.absolute).is_some();
        if !by_norm {
            return Self::Steps(flags.steps.unwrap_or(quantised.into()));
        }
        // The absolute part is a rounding step of 1, which is as well as a saturated sigmoid is computed.
        let default = |ty| match ty {
            Type::Bf16 => (5e-2, 1e-4),
            Type::F16 => (1e-2, 1e-4),
            Type::F32 => (1e-4, 1e-7),
            Type::F64 => (1e-9, 1e-15),
            _ => (0.0, 0.0),
        };
        let (relative, absolute) = others.map(default).fold(default(ty), |a, b| if a.0 < b.0 { b } else { a });
        Self::Norm { relative: flags.relative.unwrap_or(relative), absolute: flags.absolute.unwrap_or(absolute) }
    }

    pub fn allows(self, difference: &Difference) -> bool {
        difference.misplaced == 0
            && match self {
                Self::Norm { relative, absolute } => difference.error <= absolute + relative * difference.size,
                Self::Steps(steps) => difference.steps.is_some_and(|most| most <= steps),
            }
    }
}

/// A difference, and what it is judged by.
#[derive(Clone, Debug)]
pub struct Finding {
    pub difference: Difference,
    pub tolerance: Tolerance,
}

impl Finding {
    pub fn is_allowed(&self) -> bool {
        self.tolerance.allows(&self.difference)
    }

    pub fn worse(self, other: Self) -> Self {
        let rank = |finding: &Self| (!finding.is_allowed(), finding.difference.severity());
        if rank(&self) < rank(&other) { other } else { self }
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
            let equal = steps.map_or(got == expected || got.is_nan() && expected.is_nan(), |steps| steps == 0);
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
        let count = got.data.len() / got.ty.bytes();
        Self::of((0..count).map(|n| (element(got, n), element(expected, n))), scale)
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

pub fn element(tensor: &Tensor, number: usize) -> Scalar {
    Scalar::read(tensor.ty, &tensor.data[number * tensor.ty.bytes()..])
}

/// The distance between two values, in which a NaN equals a NaN and is infinitely far from all else.
pub fn distance(got: f64, expected: f64) -> f64 {
    match (got - expected).abs() {
        _ if got == expected || got.is_nan() && expected.is_nan() => 0.0,
        distance if distance.is_nan() => f64::INFINITY,
        distance => distance,
    }
}

/// How often two lists of scores rank their classes alike. Where the reference has a tie, either class counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ranking {
    pub rows: usize,
    /// The rows whose best class is the reference's.
    pub top_1: usize,
    /// The rows whose five best classes are the reference's, in any order.
    pub top_5: usize,
}

impl Ranking {
    /// Adds rows of `classes` scores each.
    pub fn add(&mut self, got: &[f64], expected: &[f64], classes: usize) {
        let best = |scores: &[f64]| {
            let mut order: Vec<usize> = (0..classes).collect();
            order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            order
        };
        for (got, expected) in got.chunks(classes).zip(expected.chunks(classes)) {
            let (ours, theirs) = (best(got), best(expected));
            let agree = |count: usize| {
                let least = expected[theirs[count - 1]];
                ours[..count].iter().all(|&class| !got[class].is_nan() && expected[class] >= least)
            };
            self.rows += 1;
            self.top_1 += usize::from(agree(1));
            self.top_5 += usize::from(agree(classes.min(5)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn difference(ty: Type, got: &[f64], expected: &[f64], scale: Scale) -> Difference {
        let tensor = |values: &[f64]| Tensor::from_f64(ty, &[values.len() as i64], values.iter().copied());
        Difference::between(&tensor(got), &tensor(expected), scale)
    }

    fn agree(ty: Type, got: &[f64], expected: &[f64]) -> bool {
        let tolerance = Tolerance::new(ty, false, [].into_iter(), Overrides::default());
        tolerance.allows(&difference(ty, got, expected, Scale::NONE))
    }

    #[test]
    fn the_figures_are_those_of_their_definitions() {
        let found = difference(Type::F32, &[4.0, 3.0, 0.0], &[3.0, 4.0, 0.0], Scale::NONE);
        assert_eq!((found.differing, found.largest_absolute, found.steps), (2, 1.0, None));
        let exact = [1.0 / 3.0, 2.0_f64.sqrt() / 5.0, 24.0 / 25.0];
        for (figure, exact) in [found.largest_relative, found.relative_l2(), found.cosine].into_iter().zip(exact) {
            assert!((figure - exact).abs() < 1e-12, "{found:?}");
        }
    }

    #[test]
    fn only_rounding_is_forgiven() {
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        assert!(agree(Type::F32, &[1.00001, nan, -infinity], &[1.0, nan, -infinity]));
        assert!(agree(Type::I32, &[], &[]) && agree(Type::F32, &[0.0], &[0.0]));
        assert!(agree(Type::F16, &[1.002], &[1.0]) && !agree(Type::F32, &[1.002], &[1.0]));
        for (got, expected) in [(nan, 1.0), (1.0, nan), (infinity, -infinity), (1e-3, 0.0), (1e300, 2e300)] {
            assert!(!agree(Type::F64, &[1.0, got], &[1.0, expected]), "{got} for {expected}");
        }
        let large = |value: i128| Scalar::from_int(Type::I64, (1 << 60) + value);
        assert_eq!(Difference::of([(large(1), large(0))].into_iter(), Scale::NONE).steps, Some(1));
    }

    #[test]
    fn quantised_values_are_judged_by_steps_unless_a_flag_gives_a_norm() {
        let found = difference(Type::U8, &[130.0, 200.0], &[128.0, 200.0], Scale { scale: 0.5, zero_point: 128.0 });
        assert_eq!((found.steps, found.largest_absolute), (Some(2), 1.0));
        let allows = |flags| Tolerance::new(Type::U8, true, [].into_iter(), flags).allows(&found);
        assert!(!allows(Overrides::default()));
        assert!(allows(Overrides { steps: Some(2), ..Overrides::default() }));
        assert!(allows(Overrides { relative: Some(0.03), ..Overrides::default() }));
        assert!(!allows(Overrides { relative: Some(0.02), ..Overrides::default() }));
    }

    #[test]
    fn rankings_allow_ties_and_any_order_among_five() {
        let mut ranking = Ranking::default();
        ranking.add(&[5.0, 6.0, 4.0, 3.0, 2.0, 1.0], &[6.0, 5.0, 4.0, 3.0, 2.0, 1.0], 6);
        ranking.add(&[5.0, 6.0, 4.0, 3.0, 1.0, 2.0], &[6.0, 6.0, 4.0, 3.0, 2.0, 1.0], 6);
        assert_eq!(ranking, Ranking { rows: 2, top_1: 1, top_5: 1 });
    }
}

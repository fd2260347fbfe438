//! The input, weight and output transforms, by the Toom-Cook construction. The interpolation points are zero, pairs
//! `±p`, and infinity, in that order.

use coco::{Expr, Index, Op};

/// The positive point of each pair. They lie to either side of 1, which keeps their powers, and so the rounding errors,
/// small.
const PAIRS: [&[f64]; 3] = [&[1.0], &[0.625, 1.5], &[0.5, 1.0, 2.0]];

/// The transforms along one axis of the filter. For a single tap they are the identity.
#[derive(Clone, Copy)]
pub struct Transform {
    pairs: &'static [f64],
    pub taps: i64,
}

/// `values[number]`, as a chain of selects.
pub fn select_nth(number: &Index, values: Vec<Expr>) -> Expr {
    let pick = |earlier: Expr, (value, n): (&Expr, i64)| {
        let here = Expr::apply(Op::Eq, [Expr::index(number.clone()), Expr::constant(n)]);
        Expr::apply(Op::Select, [here, value.clone(), earlier])
    };
    values[1..].iter().zip(1..).fold(values[0].clone(), pick)
}

/// The sum of the terms times their coefficients, in the form that becomes multiply-adds.
fn combine(terms: impl IntoIterator<Item = (f64, Expr)>) -> Expr {
    let scaled =
        |(factor, term): (f64, Expr)| if factor == 1.0 { term } else { term.clone() * Expr::number(term.ty(), factor) };
    terms
        .into_iter()
        .filter(|(factor, _)| *factor != 0.0)
        .map(scaled)
        .reduce(|sum, term| sum + term)
        .expect("there is a term")
}

impl Transform {
    /// The transform with this many points, if it yields more than one result for each tile.
    pub fn new(taps: i64, points: i64) -> Option<Transform> {
        let pairs = if taps == 1 {
            &[]
        } else {
            *PAIRS.iter().find(|pairs| 2 * pairs.len() as i64 + 2 == points && points > taps)?
        };
        Some(Transform { pairs, taps })
    }

    /// The outputs of a tile along this axis.
    pub fn results(self) -> i64 {
        self.points() - self.taps + 1
    }

    pub fn points(self) -> i64 {
        if self.taps == 1 { 1 } else { 2 * self.pairs.len() as i64 + 2 }
    }

    fn finite_points(self) -> Vec<f64> {
        [0.0].into_iter().chain(self.pairs.iter().flat_map(|&point| [point, -point])).collect()
    }

    /// The input transform: the value at each point, where `tap(n)` is the tile's nth input.
    pub fn forward(self, tap: impl Fn(i64) -> Expr) -> Vec<Expr> {
        // Weights the inputs by the coefficients of `x^shift * ∏(x² - p²)`, over all pairs except `without`.
        let part = |without: Option<f64>, shift: i64| {
            let others = self.pairs.iter().filter(|&&point| Some(point) != without);
            let falling = others.fold(vec![1.0], |old: Vec<f64>, point| {
                (0..=old.len())
                    .map(|n| old.get(n).unwrap_or(&0.0) - n.checked_sub(1).map_or(0.0, |n| old[n]) * point * point)
                    .collect()
            });
            combine(
                falling.iter().zip((0..falling.len() as i64).rev()).map(|(&factor, n)| (factor, tap(2 * n + shift))),
            )
        };
        let pair = |&point: &f64| {
            [point, -point].map(|signed| combine([(1.0, part(Some(point), 2)), (signed, part(Some(point), 1))]))
        };
        [part(None, 0)].into_iter().chain(self.pairs.iter().flat_map(pair)).chain([part(None, 1)]).collect()
    }

    /// The output transform: the results, from the product at each point.
    pub fn backward(self, product: impl Fn(i64) -> Expr) -> Vec<Expr> {
        let result = |n: i64| {
            let pairs = self.pairs.iter().zip(0..).map(|(point, pair)| {
                let both = [product(2 * pair + 1), product(2 * pair + 2)];
                (point.powi(n as i32), Expr::apply(if n % 2 == 0 { Op::Add } else { Op::Sub }, both))
            });
            let ends = [(n == 0, 0), (n == self.results() - 1, self.points() - 1)];
            combine(ends.into_iter().map(|(used, point)| (f64::from(used), product(point))).chain(pairs))
        };
        (0..self.results()).map(result).collect()
    }

    /// The inverse of the weight transform, by Lagrange interpolation: for each tap, the factors that recover its
    /// weight from the transformed weights at the first `taps` points.
    pub fn recovery(self) -> Vec<f32> {
        let points = self.finite_points();
        let (used, unused) = points.split_at(self.taps as usize);
        let polynomial = |point: &f64| {
            let scale = unused.iter().map(|other| point - other).product();
            used.iter().filter(|&other| other != point).fold(vec![scale], |old: Vec<f64>, root| {
                let below = [0.0].into_iter().chain(old.iter().copied());
                below.zip(old.iter().chain([&0.0])).map(|(below, own)| below - own * root).collect()
            })
        };
        let polynomials: Vec<Vec<f64>> = used.iter().map(polynomial).collect();
        (0..used.len()).flat_map(|tap| polynomials.iter().map(move |each| each[tap] as f32)).collect()
    }

    /// The weight transform, from one block of weights for each tap to one for each point. It includes the
    /// interpolation's divisors.
    pub fn weights(self, weights: &[f32]) -> Vec<f32> {
        let (points, block) = (self.finite_points(), weights.len() / self.taps as usize);
        let mut transformed = Vec::with_capacity(self.points() as usize * block);
        for &point in points.iter().filter(|_| self.taps > 1) {
            let divisor: f64 = points.iter().filter(|&&other| other != point).map(|other| point - other).product();
            let mut sums = vec![0.0; block];
            for (tap, power) in weights.chunks(block).zip(0..) {
                let factor = point.powi(power) / divisor;
                sums.iter_mut().zip(tap).for_each(|(sum, &weight)| *sum += factor * f64::from(weight));
            }
            transformed.extend(sums.into_iter().map(|sum| sum as f32));
        }
        transformed.extend(&weights[weights.len() - block..]);
        transformed
    }
}

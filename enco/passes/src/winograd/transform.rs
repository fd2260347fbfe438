//! The three transforms, by Toom and Cook's construction: polynomials are evaluated at zero, at pairs of opposite
//! points and at infinity, in that order.

use coco::{Expr, Index, Op, Type};

/// By tap down, tap across, input channel and output channel.
pub type Weights = Vec<f32>;

/// It holds the positive point of each pair.
#[derive(Clone, Copy)]
pub struct Transform(&'static [f64]);

/// The second's points lie to either side of 1, which keeps their powers, and so the rounding errors, small.
pub const TRANSFORMS: [Transform; 2] = [Transform(&[1.0]), Transform(&[0.625, 1.5])];

/// The value with this number.
pub fn choose(number: &Index, values: Vec<Expr>) -> Expr {
    let pick = |earlier: Expr, (value, n): (&Expr, i64)| {
        let here = Expr::apply(Op::Eq, [Expr::index(number.clone()), Expr::constant(n)]);
        Expr::apply(Op::Select, [here, value.clone(), earlier])
    };
    values[1..].iter().zip(1..).fold(values[0].clone(), pick)
}

/// The sum of the terms times their coefficients, in the form that becomes multiply-adds.
fn combine(terms: impl IntoIterator<Item = (f64, Expr)>) -> Expr {
    let scaled =
        |(factor, term): (f64, Expr)| if factor == 1.0 { term } else { term * Expr::number(Type::F32, factor) };
    terms
        .into_iter()
        .filter(|(factor, _)| *factor != 0.0)
        .map(scaled)
        .reduce(|sum, term| sum + term)
        .expect("there is a term")
}

impl Transform {
    /// The results along one side of a tile.
    pub fn results(self) -> i64 {
        2 * self.0.len() as i64
    }

    pub fn points(self) -> i64 {
        self.results() + 2
    }

    fn finite_points(self) -> Vec<f64> {
        [0.0].into_iter().chain(self.0.iter().flat_map(|&point| [point, -point])).collect()
    }

    /// The value at each point, of the data that `tap` gives.
    pub fn forward(self, tap: impl Fn(i64) -> Expr) -> Vec<Expr> {
        // Applies the product of `x² - p²` over the pairs but one, times `x` to the power `shift`.
        let part = |without: Option<f64>, shift: i64| {
            let others = self.0.iter().filter(|&&point| Some(point) != without);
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
        [part(None, 0)].into_iter().chain(self.0.iter().flat_map(pair)).chain([part(None, 1)]).collect()
    }

    /// The results, from the products at each point.
    pub fn backward(self, product: impl Fn(i64) -> Expr) -> Vec<Expr> {
        let result = |n: i64| {
            let pairs = self.0.iter().zip(0..).map(|(point, pair)| {
                let both = [product(2 * pair + 1), product(2 * pair + 2)];
                (point.powi(n as i32), Expr::apply(if n % 2 == 0 { Op::Add } else { Op::Sub }, both))
            });
            let ends = [(n == 0, 0), (n == self.results() - 1, self.points() - 1)];
            combine(ends.into_iter().map(|(used, point)| (f64::from(used), product(point))).chain(pairs))
        };
        (0..self.results()).map(result).collect()
    }

    /// The bytes of the weights at each pair of points. They carry the divisions that interpolating needs.
    pub fn weights(self, weights: &Weights) -> Vec<u8> {
        let points = self.finite_points();
        let row = |&point: &f64| {
            let divisor: f64 = points.iter().filter(|&&other| other != point).map(|other| point - other).product();
            [1.0, point, point * point].map(|power| power / divisor)
        };
        let rows: Vec<[f64; 3]> = points.iter().map(row).chain([[0.0, 0.0, 1.0]]).collect();
        let plane = weights.len() / 9;
        let mut bytes = Vec::with_capacity(rows.len().pow(2) * plane * 4);
        for down in &rows {
            let tap = |y: usize| weights[y * 3 * plane..].iter().map(move |&weight| down[y] * f64::from(weight));
            let half: Vec<f64> = tap(0).zip(tap(1)).zip(tap(2)).map(|((a, b), c)| a + b + c).collect();
            for across in &rows {
                let value = |n: usize| {
                    (across[0] * half[n] + across[1] * half[plane + n] + across[2] * half[2 * plane + n]) as f32
                };
                bytes.extend((0..plane).flat_map(|n| value(n).to_le_bytes()));
            }
        }
        bytes
    }
}

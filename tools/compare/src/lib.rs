//! Compares a tensor with the one that is expected, for `modelc diff`, `modelc bench` and every test.
//!
//! A [`Difference`] has the figures, and a [`Tolerance`] judges them. [`check`] and [`check_elements`] also say in words
//! what is wrong. Throughout, a NaN or an infinity agrees only with its like.

mod difference;
mod ranking;
#[cfg(test)]
mod tests;

use coco::Type;
use coco::evaluate::Tensor;
pub use difference::{Difference, Scale, Tolerance, element};
pub use ranking::Ranking;

/// The absolute difference, but that a NaN equals a NaN and is infinitely far from all else.
pub fn distance(got: f64, expected: f64) -> f64 {
    match (got - expected).abs() {
        _ if got == expected || got.is_nan() && expected.is_nan() => 0.0,
        distance if distance.is_nan() => f64::INFINITY,
        distance => distance,
    }
}

/// Succeeds if the types and shapes are equal, and the difference is within the tolerance.
pub fn check(got: &Tensor, expected: &Tensor, tolerance: Tolerance) -> Result<Difference, String> {
    let most = if let Tolerance::Steps(steps) = tolerance { steps as f64 } else { f64::MAX };
    check_elements(got, expected, 0.0, most)?;
    let found = Difference::between(got, expected, Scale::NONE);
    if tolerance.allows(&found) {
        return Ok(found);
    }
    Err(format!("the relative error is {:.2e}, past {tolerance:?}", found.relative_l2()))
}

/// Succeeds if the types and shapes are equal, and each element is within `absolute + relative * |expected|`.
pub fn check_elements(got: &Tensor, expected: &Tensor, relative: f64, absolute: f64) -> Result<(), String> {
    if (got.ty, &got.shape, got.data.len()) != (expected.ty, &expected.shape, expected.data.len()) {
        return Err(format!("got {}{:?}, expected {}{:?}", got.ty, got.shape, expected.ty, expected.shape));
    }
    // As bytes, so that a truth that is stored as anything but 1 shows.
    let ty = if got.ty == Type::Bool { Type::U8 } else { got.ty };
    let [got, expected] = [got, expected].map(|tensor| Tensor { ty, ..tensor.clone() });
    let mut far = got.elements().zip(expected.elements()).enumerate().filter(|(_, (a, b))| {
        let apart =
            if ty.is_float() { distance(a.to_f64(), b.to_f64()) } else { a.to_int().abs_diff(b.to_int()) as f64 };
        apart == f64::INFINITY || apart > absolute + relative * b.to_f64().abs()
    });
    let Some((place, (a, b))) = far.next() else { return Ok(()) };
    Err(format!("element {place} is {}, expected {}, and {} more differ", a.to_f64(), b.to_f64(), far.count()))
}

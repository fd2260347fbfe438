use coco::Scalar;

use super::*;

fn tensor(ty: Type, values: &[f64]) -> Tensor {
    Tensor::from_f64(ty, &[values.len() as i64], values.iter().copied())
}

/// By the norm, and element by element.
fn agree(got: &Tensor, expected: &Tensor) -> [bool; 2] {
    let norm = Tolerance::Norm { relative: 1e-5, absolute: 0.0 };
    [check(got, expected, norm).is_ok(), check_elements(got, expected, 1e-5, 0.0).is_ok()]
}

#[test]
fn the_figures_are_those_of_their_definitions() {
    let [got, expected] = [[4.0, 3.0, 0.0], [3.0, 4.0, 0.0]].map(|values| tensor(Type::F32, &values));
    let found = Difference::between(&got, &expected, Scale::NONE);
    assert_eq!((found.differing, found.largest_absolute, found.steps), (2, 1.0, None));
    let exact = [1.0 / 3.0, 2.0_f64.sqrt() / 5.0, 24.0 / 25.0];
    for (figure, exact) in [found.largest_relative, found.relative_l2(), found.cosine].into_iter().zip(exact) {
        assert!((figure - exact).abs() < 1e-12, "{found:?}");
    }
}

#[test]
fn only_rounding_is_forgiven() {
    let (nan, infinity, floats) = (f64::NAN, f64::INFINITY, |values: &[f64]| tensor(Type::F64, values));
    assert_eq!(agree(&floats(&[1.000001, nan, -infinity]), &floats(&[1.0, nan, -infinity])), [true; 2]);
    assert_eq!(agree(&floats(&[1.0, 1e-7]), &floats(&[1.0, 0.0])), [true, false]);
    let far =
        [(nan, 1.0), (1.0, nan), (1.0, infinity), (infinity, -infinity), (2.001, 2.0), (1e-9, 0.0), (1e300, 2e300)];
    for (got, expected) in far {
        assert_eq!(agree(&floats(&[0.0, got]), &floats(&[0.0, expected])), [false; 2], "{got} for {expected}");
    }
    assert_eq!(agree(&floats(&[1.0]), &floats(&[1.0, 1.0])), [false; 2]);
    assert_eq!(agree(&floats(&[1.0]), &tensor(Type::F32, &[1.0])), [false; 2]);
}

#[test]
fn integers_are_compared_exactly() {
    let raw = |ty, bytes: &[u8]| Tensor { ty, shape: vec![1], data: bytes.to_vec().into() };
    let [odd, even] = [1, 0].map(|low: i64| raw(Type::I64, &((1 << 60) + low).to_le_bytes()));
    assert!(check(&odd, &even, Tolerance::Steps(0)).is_err());
    assert_eq!(check(&odd, &even, Tolerance::Steps(1)).unwrap().steps, Some(1));
    assert_eq!(element(&odd, 0), Scalar::from_int(Type::I64, (1 << 60) + 1));
    assert!(check(&raw(Type::Bool, &[0xff]), &raw(Type::Bool, &[1]), Tolerance::Steps(0)).is_err());
    assert!(check(&tensor(Type::I32, &[]), &tensor(Type::I32, &[]), Tolerance::Steps(0)).is_ok());
}

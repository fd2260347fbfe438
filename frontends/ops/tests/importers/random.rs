//! Random operators have the distributions that they state.

use coco::evaluate;

use crate::{NO_SETTINGS, import, model};

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[test]
fn moments_and_independence() {
    let module = import(model("onnx/random"), None, NO_SETTINGS).unwrap();
    let floats = |output: &evaluate::Tensor| -> Vec<f64> {
        output.data.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word).into()).collect()
    };
    let draws: Vec<_> = evaluate::run(&module.functions[0], &[]).unwrap().iter().map(floats).collect();
    assert_eq!(draws[0], draws[1], "one seed gives one stream");
    assert!(draws[0].iter().all(|x| (2.0..=6.0).contains(x)));

    // The mean, the variance and the kurtosis of each distribution.
    let (uniform, normal) = ([4.0, 4.0 / 3.0, 1.8], [1.0, 9.0, 3.0]);
    let expected = [uniform, uniform, normal, normal, [0.3, 0.21, 0.37 / 0.21], [1.5, 0.5, 2.75]];
    let mut standard = Vec::new();
    for (draw, [centre, variance, kurtosis]) in draws.iter().zip(expected) {
        let values: Vec<f64> = draw.iter().map(|x| (x - centre) / f64::sqrt(variance)).collect();
        // Each bound is about four standard errors of 20,000 draws from the normal distribution.
        for (power, moment, bound) in [(1, 0.0, 0.03), (2, 1.0, 0.04), (4, kurtosis, 0.28)] {
            let found = mean(values.iter().map(|x| x.powi(power)));
            assert!((found - moment).abs() < bound, "moment {power} of draw {} is {found}", standard.len());
        }
        assert!(mean(values.windows(2).map(|pair| pair[0] * pair[1])).abs() < 0.03, "neighbours are correlated");
        standard.push(values);
    }
    assert!(mean(standard[2].iter().zip(&standard[3]).map(|(a, b)| a * b)).abs() < 0.03, "two nodes are correlated");
}

//! Results that must keep their digits however small they are.

use modelc_compiler::Options;
use modelc_runtime::ndarray::Array1;

use crate::harness::{build, case, load};

#[test]
fn activations_are_accurate_near_zero() {
    let library = load(build(case("onnx/small_activations"), &Options::default()).unwrap().bytes()).unwrap();
    let sizes = (-120..=25).map(|step| 2_f32.powf(step as f32 / 4.0));
    let inputs: Array1<f32> = sizes.flat_map(|size| [size, -size]).collect();
    let mut session = library.session(&Default::default()).unwrap();
    let outputs = session.run(&[inputs.view().into()]).unwrap();
    let softplus = |x: f64| x.exp().ln_1p();
    let elu = |x: f64, alpha: f64| if x < 0.0 { alpha * x.exp_m1() } else { x };
    for (place, &x) in inputs.iter().enumerate() {
        let x = f64::from(x);
        let expected = [softplus(x), x * softplus(x).tanh(), elu(x, 1.0), 1.050_701 * elu(x, 1.673_263_2)];
        for (number, (output, expected)) in outputs.iter().zip(expected).enumerate() {
            let got = f64::from(output.view::<f32>().unwrap()[[place]]);
            assert!((got / expected - 1.0).abs() < 1e-6, "function {number} of {x} is {got}, not {expected}");
        }
    }
}

//! Variables across signatures, sessions and resets.

use modelc_compiler::Options;
use modelc_runtime::ndarray::Array2;

use crate::harness::{build, case, compare_all, load, run_all};

#[test]
fn one_signature_reads_what_another_wrote_until_a_reset() {
    let case = case("tflite/shared_variable");
    let library = load(build(case, &Options::default()).unwrap().bytes()).unwrap();
    let [mut session, mut other] = [(); 2].map(|()| library.session(&Default::default()).unwrap());

    // The main signature adds its input to the variable.
    let sevens = Array2::from_elem((4, 5), 7.0_f32);
    session.run_entry(1, &[sevens.view().into()]).unwrap();
    let sum = session.run(&[sevens.view().into()]).unwrap();
    assert!(sum[0].view::<f32>().unwrap().iter().all(|&value| value == 14.0));

    session.reset().unwrap();
    for session in [&mut session, &mut other] {
        compare_all(case, &run_all(session, case).unwrap()).unwrap();
    }
}

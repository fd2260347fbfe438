//! Variables across signatures, sessions and resets.

use modelc_compiler::Options;
use modelc_runtime::{Library, ndarray::Array2};

use crate::harness::{build, case, compare, keep, lend};

#[test]
fn one_signature_reads_what_another_wrote_until_a_reset() {
    let (case, folder) = (case("tflite/shared_variable"), tempfile::tempdir().unwrap());
    let path = folder.path().join("model.so");
    build(case, &Options::default()).unwrap().write(&path).unwrap();
    // SAFETY: modelc has just written the file.
    let library = unsafe { Library::load(&path) }.unwrap();
    let [mut session, mut other] = [(); 2].map(|()| library.session(&Default::default()).unwrap());

    // The main signature adds its input to the variable.
    let sevens = Array2::from_elem((4, 5), 7.0_f32);
    session.run_entry(1, &[sevens.view().into()]).unwrap();
    let sum = session.run(&[sevens.view().into()]).unwrap();
    assert!(sum[0].view::<f32>().unwrap().iter().all(|&value| value == 14.0));

    session.reset().unwrap();
    let run = &case.runs[0];
    for session in [&mut session, &mut other] {
        let outputs: Vec<_> = session.run(&[lend(&run.inputs[0]).unwrap()]).unwrap().iter().map(keep).collect();
        compare(run, &outputs).unwrap();
    }
}

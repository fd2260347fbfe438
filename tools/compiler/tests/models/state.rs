//! Variables and random numbers across signatures, sessions and resets.

use modelc_compiler::Options;
use modelc_runtime::ndarray::Array2;
use modelc_runtime::{Library, Session};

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

/// One output's bytes in each of two runs, and of two more after a reset.
fn draws(library: &Library, seed: u64, output: usize) -> [Vec<u8>; 4] {
    let mut session = library.session(&modelc_runtime::Options::default().seed(seed)).unwrap();
    let run = |session: &mut Session| session.run(&[]).unwrap()[output].bytes().to_vec();
    let (first, second) = (run(&mut session), run(&mut session));
    session.reset().unwrap();
    [first, second, run(&mut session), run(&mut session)]
}

fn are_distinct(draws: &[Vec<u8>]) -> bool {
    draws.iter().enumerate().all(|(place, draw)| !draws[..place].contains(draw))
}

#[test]
fn draws_advance_and_repeat_only_with_a_seed() {
    let _driver = gpu_emulator::Installed::take_turn();
    for options in [Options::default(), crate::gpu::on(80)] {
        let [onnx, tflite] = ["onnx/random", "tflite/random_unseeded"]
            .map(|name| load(build(case(name), &options).unwrap().bytes()).unwrap());
        let own = draws(&onnx, 0, 0);
        assert!(are_distinct(&own[..2]) && own[..2] == own[2..] && own == draws(&onnx, 5, 0));
        for (library, output) in [(&onnx, 3), (&tflite, 0)] {
            let [seeded, other, fresh, later] = [5, 6, 0, 0].map(|seed| draws(library, seed, output));
            assert!(seeded[..2] == seeded[2..] && seeded == draws(library, 5, output));
            assert!(are_distinct(&[&seeded[..2], &other[..2], &fresh, &later].concat()));
        }
    }
}

#[test]
fn each_trip_of_a_loop_draws_anew() {
    let library = load(build(case("onnx/random_trips"), &Options::default()).unwrap().bytes()).unwrap();
    let mut session = library.session(&Default::default()).unwrap();
    assert!(session.run(&[]).unwrap()[0].view::<f32>().unwrap().iter().all(|&difference| difference != 0.0));
}

//! `modelc-runtime` on real libraries.

use std::fs;

use harness::Host;
use modelc_runtime::{DataType, Dim, ErrorKind, Library, Options, Session};
use ndarray::{Array2, arr0, array};

use crate::builder::{link, load, program};
use crate::sample;

/// Each of 100 rows comes to 18.
fn sum_of_ones(session: &mut Session) -> f32 {
    let x = Array2::<f32>::ones((100, 4));
    session.run(&[(&x).into(), (&x).into()]).unwrap()[0].view::<f32>().unwrap().sum()
}

#[test]
fn ports_are_read_and_views_of_any_layout_run() {
    let folder = tempfile::tempdir().unwrap();
    let library = load(&link(&sample::world("native"), "modelc", folder.path(), "model"));
    let (x, index) = (&library.entries()[0].inputs[0], &library.entries()[1].inputs[0]);
    assert_eq!((&*x.name, x.dtype, x.quantisation, x.fixed_shape()), ("x", DataType::F32, None, None));
    assert_eq!(x.dims, [Dim::Open(Some("batch".into())), Dim::Fixed(4)]);
    assert_eq!(index.quantisation.map(|q| (q.scale, q.zero_point)), Some((0.1, -3)));
    assert_eq!(library.details(), "{}");

    let mut session = library.session(&Options::default().threads(2)).unwrap();
    drop(library);
    let x = array![[10.0_f32, 20.0, 30.0, 40.0], [50.0, 60.0, 70.0, 80.0]];
    let y = array![[100.0_f32, 0.0], [200.0, 0.0], [300.0, 0.0], [400.0, 0.0]];
    let sum = session.run(&[x.view().into(), y.t().into()]).unwrap().remove(0).into_owned();
    let none = Array2::<f32>::zeros((0, 4));
    assert_eq!(session.run(&[none.view().into(), none.view().into()]).unwrap()[0].shape(), [0, 4]);
    assert_eq!(sum.view::<f32>().unwrap(), array![[51.0, 62.0, 73.0, 84.0], [111.0, 222.0, 333.0, 444.0]].into_dyn());

    for (inputs, words) in [(vec![x.view().into()], "takes 2 inputs"), (vec![(&x).into(), (&y).into()], "\"y\"")] {
        let error = session.run(&inputs).unwrap_err();
        assert!(error.kind() == ErrorKind::BadArgument && error.to_string().contains(words), "{error}");
    }
    assert_eq!(session.run_entry(1, &[(&arr0(9)).into()]).unwrap_err().kind(), ErrorKind::BadValue);
    session.reset().unwrap();
    assert_eq!(session.run_entry(1, &[(&arr0(0)).into()]).unwrap()[0].view::<f32>().unwrap().sum(), 101.0);
}

#[test]
fn a_library_with_a_prefix_unloads_after_its_last_session() {
    let folder = tempfile::tempdir().unwrap();
    let path = link(&sample::world("native"), "net", folder.path(), "model");
    let is_mapped = || fs::read_to_string("/proc/self/maps").unwrap().contains(path.to_str().unwrap());
    // SAFETY: this test has just linked the file.
    assert!(unsafe { Library::load(&path) }.unwrap_err().to_string().contains("no modelc_describe"));
    for threads in (1..5).cycle().take(40) {
        // SAFETY: as above.
        let library = unsafe { Library::load_with_prefix(&path, "net") }.unwrap();
        let mut session = library.session(&Options::default().threads(threads)).unwrap();
        drop(library);
        assert_eq!(sum_of_ones(&mut session), 1800.0);
        assert!(is_mapped());
        drop(session);
        assert!(!is_mapped());
    }
}

#[test]
fn workers_outlive_the_library_that_started_them() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["first", "second"].map(|stem| link(&sample::world("native"), "modelc", folder.path(), stem));
    let options = Options::default().threads(3);
    let mut lender = load(&first).session(&options).unwrap();
    let mut borrower = lender.beside(&load(&second), &options).unwrap();
    assert_eq!([&mut lender, &mut borrower].map(sum_of_ones), [1800.0; 2]);
    drop(lender);
    assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains(first.to_str().unwrap()));
    assert_eq!(
        std::thread::spawn(move || (0..100).all(|_| sum_of_ones(&mut borrower) == 1800.0)).join().ok(),
        Some(true)
    );
}

#[test]
fn a_scheduler_may_call_its_task_any_number_of_times() {
    let folder = tempfile::tempdir().unwrap();
    let library = load(&link(&sample::world("native"), "modelc", folder.path(), "model"));
    for times in [0, 1, 3, 7] {
        let (sender, counts) = std::sync::mpsc::channel();
        let options = Options::default().threads(3).parallel_for(move |count, task| {
            sender.send(count).unwrap();
            std::thread::scope(|scope| (0..times).for_each(|_| _ = scope.spawn(task)));
        });
        let mut session = library.session(&options).unwrap();
        drop(options);
        assert_eq!((sum_of_ones(&mut session), counts.try_recv()), (1800.0, Ok(3)));
    }
}

#[test]
fn ports_are_found_by_name_and_a_mistake_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let library = load(&link(&sample::world("native"), "modelc", folder.path(), "model"));
    let [main, counter] = [0, 1].map(|index| &library.entries()[index]);
    let [x, y] = ["x", "y"].map(|name| library.input::<f32>(name).unwrap());
    let sum = library.output::<f32>(&main.outputs[0].name).unwrap();
    let mut session = library.session(&Options::default()).unwrap();
    let (row, column) = (array![[10.0, 20.0, 30.0, 40.0]], array![[1.0], [1.0], [1.0], [1.0]]);
    let outputs = session.call([y.with(column.t()), x.with(&row)]).unwrap();
    assert_eq!(outputs.get(&sum).unwrap(), array![[12.0, 23.0, 34.0, 45.0]].into_dyn());

    let index = library.entry(&counter.name).unwrap().input::<i32>(&counter.inputs[0].name).unwrap();
    let total = counter.output::<f32>(&counter.outputs[0].name).unwrap();
    assert_eq!(session.call_entry(&counter.name, [index.with(&arr0(2))]).unwrap().get(&total).unwrap().sum(), 103.0);

    for (error, words) in [
        (library.entry("absent").unwrap_err(), "there is no entry \"absent\""),
        (library.output::<f32>("x").unwrap_err(), "there is no output \"x\""),
        (library.input::<i8>("y").unwrap_err(), "holds f32, not i8"),
        (session.call([x.with(&row)]).unwrap_err(), "\"y\" is not given"),
        (session.call([x.with(&row), x.with(&row)]).unwrap_err(), "\"x\" is given twice"),
        (session.call([x.with(&row), y.with(&column)]).unwrap_err(), "\"y\""),
        (session.call([index.with(&arr0(2))]).unwrap_err(), "there is no input"),
    ] {
        assert!(error.kind() == ErrorKind::BadArgument && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_newer_interface_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let others = ["create", "run", "reset", "error", "destroy"].map(|name| format!("void modelc_{name}(void) {{}}"));
    let source = others.concat() + "const int *modelc_describe(void) { static const int abi = 2; return &abi; }";
    program(Host::This, folder.path(), &source, &["-shared", "-fPIC"]);
    // SAFETY: the library does nothing as it loads.
    let error = unsafe { Library::load(folder.path().join("main")) }.unwrap_err();
    assert!(error.kind() == ErrorKind::Load && error.to_string().contains("ABI has version 2"), "{error}");
}

//! `modelc-runtime` on real libraries.

use std::fs;

use modelc_runtime::{DataType, Dim, ErrorKind, Library, Options};
use ndarray::{Array2, arr0, array};

use crate::builder::{link, load};
use crate::sample;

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
        let x = Array2::<f32>::ones((100, 4));
        assert_eq!(session.run(&[(&x).into(), (&x).into()]).unwrap()[0].view::<f32>().unwrap().sum(), 1800.0);
        assert!(is_mapped());
        drop(session);
        assert!(!is_mapped());
    }
}

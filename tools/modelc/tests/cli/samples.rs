//! Inputs as `.npz` files, raw bytes and folders of samples, which `run` and `diff` read alike.

use std::fs::{self, File};
use std::io::Write;

use ndarray::array;
use serde_json::json;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::diff::differs;
use crate::folder::Folder;
use crate::onnx::{F32, I32, identity, model};

/// A library that copies `a` to `p` and `b` to `q`, with the arrays `1.npy` and `2.npy`.
fn with_two_inputs() -> Folder {
    let folder = Folder::with(model(&["Identity"], I32, &[("a", "p"), ("b", "q")], "2"));
    folder.succeeds("model.onnx");
    folder.write_npy("1.npy", &array![1_i32, 1]);
    folder.write_npy("2.npy", &array![2_i64, 2]);
    folder
}

/// Each member has its name, and the file that it is a copy of.
fn write_npz(folder: &Folder, name: &str, members: &[(&str, &str)]) {
    let mut archive = ZipWriter::new(File::create(folder.path(name)).unwrap());
    for (member, file) in members {
        archive.start_file(format!("{member}.npy"), SimpleFileOptions::default()).unwrap();
        archive.write_all(&folder.read(file)).unwrap();
    }
    archive.finish().unwrap();
}

#[test]
fn an_archive_gives_its_arrays_by_name_or_in_order() {
    let folder = with_two_inputs();
    write_npz(&folder, "named.npz", &[("label", "2.npy"), ("b", "2.npy"), ("a", "1.npy")]);
    write_npz(&folder, "plain.npz", &[("arr_0", "1.npy"), ("arr_1", "2.npy")]);
    write_npz(&folder, "ones.npz", &[("a", "1.npy"), ("b", "1.npy")]);
    write_npz(&folder, "only.npz", &[("anything", "2.npy")]);
    write_npz(&folder, "other.npz", &[("c", "1.npy"), ("d", "2.npy")]);
    for inputs in ["named.npz", "plain.npz", "ones.npz -i b=2.npy", "a=named.npz -i b=only.npz"] {
        let outputs = &folder.json(&format!("run model.so -i {inputs}"))["outputs"];
        assert_eq!([&outputs[0]["max"], &outputs[1]["max"]], [1.0, 2.0], "{inputs}");
    }
    folder.fails("run model.so -i other.npz", 2, "holds [`c`, `d`], but the names to give it are `a`, `b`");
    folder.write("cut.npz", &folder.read("named.npz")[..100]);
    folder.fails("run model.so -i cut.npz", 3, "cut.npz is no .npz file");
}

#[test]
fn raw_bytes_fill_a_port_and_decide_one_open_dimension() {
    let folder = Folder::with(identity(I32, "n,2"));
    folder.succeeds("model.onnx");
    // They start as a BMP picture does.
    let values = [i32::from_le_bytes(*b"BM\0\0"), 2, 3, 4];
    folder.write("x.bin", values.map(i32::to_le_bytes).concat());
    folder.write("x.dat", [7, 8].map(i32::to_le_bytes).concat());
    folder.write("odd.raw", [0; 12]);
    let output = &folder.json("run model.so -i x.bin")["outputs"][0];
    assert_eq!((&output["shape"], &output["values"]), (&json!([2, 2]), &json!(values.map(f64::from))));
    assert_eq!(folder.json("run model.so -i x.dat")["outputs"][0]["values"], json!([7.0, 8.0]));
    folder.fails("run model.so -i odd.raw", 2, "its 12 bytes fill no shape of input `x`, which is i32[n, 2]");
    folder.fails("run model.so -i x.bin --dim n=3", 2, "its 16 bytes are not the 24");
}

#[test]
fn a_wrong_type_is_shown_beside_the_right_one() {
    let folder = Folder::with(identity(I32, "2"));
    folder.write_npy("x.npy", &array![0.5_f64, 1.0]);
    folder.fails("run model.onnx -i x.npy", 2, "f64[2] and holds 0.5, which does not fit input `x`, which is i32[2]");
    let mut complex = folder.read("x.npy");
    let mark = complex.windows(3).position(|code| code == b"<f8").unwrap();
    complex[mark + 1] = b'c';
    folder.write("x.npy", complex);
    folder.fails("run model.onnx -i x.npy", 3, "which is i32[2]: its elements, '<c8', are not plain numbers");
}

#[test]
fn a_palette_picture_gives_its_colours() {
    let folder = Folder::with(identity(crate::onnx::U8, "1,1,2,3"));
    // A PNG file of two pixels, which pick the second and the first of the colours ff0000 and 0033ff.
    let hex = "89504e470d0a1a0a0000000d4948445200000002000000010803000000c3fc8fb800000006504c5445ff000000\
               33ff98ca98be0000000b49444154789c636064000000050002d16633780000000049454e44ae426082";
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
    folder.write("palette.png", bytes.collect::<Vec<_>>());
    let values = &folder.json("run model.onnx -i palette.png")["outputs"][0]["values"];
    assert_eq!(values, &json!([0.0, 51.0, 255.0, 255.0, 0.0, 0.0]));
}

#[test]
fn a_folders_samples_run_in_the_order_of_their_numbers() {
    let folder = Folder::with(model(&["Relu"], F32, &[("x", "y")], "n"));
    folder.write("abs.onnx", model(&["Abs"], F32, &[("x", "y")], "n"));
    folder.succeeds("abs.onnx");
    fs::create_dir(folder.path("set")).unwrap();
    folder.fails("diff model.onnx -i set", 2, "set holds no file");
    folder.write_npy("set/s10.npy", &array![-1.0_f32]);
    folder.write_npy("set/s9.npy", &array![1.0_f32, 2.0]);
    folder.write("set/README.txt", "notes");
    folder.write("set/._s9.npy", "what a Mac leaves");
    let line = "model.onnx --against interpreter --library abs.so -i set";
    let samples = json!([{ "entry": "main", "label": "set/s9.npy", "agrees": true }, { "entry": "main", "label": "set/s10.npy", "agrees": false }]);
    assert_eq!(differs(&folder, line)["samples"], samples);
    folder.succeeds(&format!("diff {line} --samples 1"));
    folder.fails(&format!("diff {line} --samples 3"), 2, "the folder holds 2");
    folder.fails("run abs.so -i set -o y.npy", 2, "several samples");
}

#[test]
fn a_folder_may_hold_all_the_inputs_of_each_sample() {
    let folder = with_two_inputs();
    fs::create_dir_all(folder.path("set/1")).unwrap();
    write_npz(&folder, "set/0.npz", &[("a", "1.npy"), ("b", "2.npy")]);
    fs::copy(folder.path("1.npy"), folder.path("set/1/b.npy")).unwrap();
    let found = folder.json("diff model.onnx --against interpreter -i set");
    let labels = [0, 1].map(|n| &found["samples"][n]["label"]);
    assert_eq!(labels, ["set/0.npz[a] + set/0.npz[b]", "set/1/b.npy + seed 1"]);
    folder.fails("diff model.onnx -i set -i b=set/1", 2, "set has 2 samples, but set/1 has 1");
}

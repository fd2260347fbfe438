//! `modelc run` on seeded values and arrays.

use ndarray::{Array, ShapeBuilder, array};
use serde_json::json;

use crate::folder::Folder;
use crate::onnx::{F32, I32, U8, identity, model};

#[test]
fn seeded_values_repeat_for_a_model_and_its_library() {
    let folder = Folder::with(identity(F32, "4,100"));
    folder.succeeds("model.onnx");
    let summary = folder.succeeds("run model.onnx");
    assert!(
        summary.starts_with("input   x: f32[4, 100]  from seeded values\noutput  y: f32[4, 100]  min -0.9"),
        "{summary}"
    );
    assert_eq!(folder.succeeds("run model.so --threads 3"), summary);
    assert_ne!(folder.succeeds("run model.so --seed 1"), summary);
    assert_eq!(folder.names(), ["model.h", "model.onnx", "model.so"]);
}

#[test]
fn every_way_to_save_an_array_gives_the_same_result() {
    let folder = Folder::new();
    let plain = array![[1.0_f32, -2.0, 3.0], [-4.0, 5.0, 6.0]];
    let mut fortran = Array::zeros((2, 3).f());
    fortran.assign(&plain);
    folder.write_npy("plain.npy", &plain);
    folder.write_npy("fortran.npy", &fortran);
    folder.write_npy("double.npy", &fortran.mapv(f64::from));
    folder.write_npy("whole.npy", &plain.mapv(|value| value as i64));
    let mut big = folder.read("plain.npy");
    let (mark, data) = (big.iter().position(|&byte| byte == b'<').unwrap(), big.len() - 24);
    big[mark] = b'>';
    big[data..].chunks_mut(4).for_each(<[u8]>::reverse);
    folder.write("big.npy", big);
    assert!(String::from_utf8_lossy(&folder.read("fortran.npy")).contains("'fortran_order': True"));

    folder.succeeds("model.onnx");
    for name in ["plain", "fortran", "double", "whole", "big"] {
        let summary = folder.succeeds(&format!("run model.so -i {name}.npy -o y.npy"));
        assert!(summary.contains("= [1, 0, 3, 0, 5, 6]"), "{summary}");
        assert_eq!(folder.read_npy::<f32>("y.npy"), array![[1.0, 0.0, 3.0], [0.0, 5.0, 6.0]].into_dyn(), "{name}");
    }
    let output = &folder.json("run model.so -i plain.npy")["outputs"][0];
    assert_eq!([&output["min"], &output["max"], &output["mean"]], [0.0, 6.0, 2.5]);
}

#[test]
fn files_go_to_ports_by_name_or_in_order() {
    let folder = Folder::with(model(&["Identity"], I32, &[("a", "p"), ("a=b", "q")], "1,2"));
    folder.write_npy("one.npy", &array![1_i32, 1]);
    folder.write_npy("k=2.npy", &array![[2_u8, 2]]);
    for inputs in ["-i one.npy -i k=2.npy", "-i a=b=k=2.npy -i one.npy", "-i k=2.npy -i a=one.npy"] {
        folder.succeeds(&format!("run model.onnx {inputs} -o q=second.npy -o first.npy"));
        assert_eq!(folder.read_npy::<i32>("first.npy"), array![[1, 1]].into_dyn(), "{inputs}");
        assert_eq!(folder.read_npy::<i32>("second.npy"), array![[2, 2]].into_dyn(), "{inputs}");
    }
    folder.fails("run model.onnx -i c=one.npy", 2, "the inputs are `a`, `a=b`");
    folder.fails("run model.onnx -i a=one.npy -i a=one.npy", 2, "twice");
    folder.fails("run model.onnx -o 1.npy -o 2.npy -o 3.npy", 2, "no output is left for 3.npy");
    folder.fails("run model.onnx -o 1.npy -o ./1.npy", 2, "two outputs");
}

#[test]
fn open_dimensions_come_from_arrays_then_flags() {
    let folder = Folder::with(model(&["Relu"], F32, &[("a", "p"), ("b", "q")], "n,m"));
    folder.write_npy("b.npy", &Array::<f32, _>::zeros((5, 7)));
    folder.succeeds("model.onnx");
    for (line, shape) in [
        ("model.so", [1, 64]),
        ("model.so -i b=b.npy", [5, 7]),
        ("model.so --shape a=2,3", [2, 3]),
        ("model.so --dim m=9", [1, 9]),
        ("model.onnx --dim n=2..4 --dim m=1..8", [2, 8]),
    ] {
        assert_eq!(folder.json(&format!("run {line}"))["outputs"][0]["shape"], json!(shape), "{line}");
    }
    folder.fails("run model.so --shape a=2", 2, "does not fit `a`");
    folder.fails("run model.so --shape a=2,x!", 2, "x!");
    folder.fails("run model.so --dim k=2", 2, "`k`");
    folder.fails("run model.so --dim m=9 -i b=b.npy", 2, "[5, 7]");
    folder.fails("run model.onnx --dim n=1..4 -i b=b.npy", 2, "[5, 7]");
}

#[test]
fn top_classes_are_named_however_the_labels_were_saved() {
    let folder = Folder::with(identity(F32, "1,4"));
    folder.write_npy("x.npy", &array![[0.5_f32, 0.125, f32::NAN, 0.75]]);
    folder.succeeds("model.onnx");
    let text = "cat\ndog\nemu\ngrey é\n";
    let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for labels in [text.into(), windows.into_bytes(), wide, format!("background\n{text}").into_bytes()] {
        folder.write("labels.txt", labels);
        let top =
            json!([[{ "class": 3, "score": 0.75, "label": "grey é" }, { "class": 0, "score": 0.5, "label": "cat" }]]);
        assert_eq!(folder.json("run model.so -i x.npy --labels labels.txt --top 2")["outputs"][0]["top"], top);
    }
    folder.write("labels.txt", "dog\nemu\nfox");
    let summary = folder.succeeds("run model.so -i x.npy --labels labels.txt");
    let labels: Vec<_> = summary.lines().skip(2).filter_map(|line| line.split(' ').next_back()).collect();
    assert_eq!(labels, ["fox", "background", "dog", "emu"]);
    folder.write("labels.txt", "cat\ndog");
    folder.fails("run model.so --labels labels.txt", 2, "scores for 2 labels");
}

#[test]
fn bad_inputs_and_outputs_are_refused() {
    let folder = Folder::with(identity(U8, "2,3"));
    folder.succeeds("model.onnx");
    folder.write_npy("good.npy", &Array::<u8, _>::ones((2, 3)));
    folder.write_npy("tall.npy", &Array::<u8, _>::ones((3, 2)));
    folder.write_npy("large.npy", &Array::from_elem((2, 3), 300_i32));
    folder.write_npy("halves.npy", &Array::from_elem((2, 3), 0.5_f32));
    let (good, library) = (folder.read("good.npy"), folder.read("model.so"));
    folder.write("cut.npy", &good[..good.len() - 1]);
    folder.write("stub.npy", &good[..20]);
    folder.write("cut.so", &library[..library.len() / 2]);
    for (flags, status, cause) in [
        ("-i tall.npy", 2, "tall.npy: it is u8[3, 2], which does not fit input `x`, which is u8[2, 3]"),
        ("-i large.npy", 2, "300"),
        ("-i halves.npy", 2, "0.5"),
        ("-i cut.npy", 3, "cut short"),
        ("-i stub.npy", 3, "header"),
        ("-i absent.npy", 3, "no such file"),
        ("-i model.h", 3, "neither a .npy file nor"),
        ("-i good.npy -o good.npy", 2, "it is an input"),
        ("-o y.npy -o y.txt", 2, "must end in .npy"),
        ("--target x86-64-v3", 2, "compiled already"),
        ("--top 0", 2, "--top"),
        ("--std 0", 2, "above zero"),
        ("--range 1", 2, "two numbers"),
    ] {
        folder.fails(&format!("run model.so {flags}"), status, cause);
    }
    folder.fails("run cut.so", 3, "cut short");
    folder.fails("run absent.so", 3, "no such file");
    assert_eq!(folder.read("good.npy"), good);
    let foreign = if cfg!(target_arch = "aarch64") { "x86-64-v3" } else { "cortex-a53" };
    folder.fails(&format!("run model.onnx --target {foreign}"), 5, "this machine");
}

#[test]
fn an_array_may_give_axes_of_one_name_two_extents() {
    let folder = Folder::with(identity(F32, "n,n"));
    folder.write_npy("x.npy", &array![[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert!(folder.succeeds("run model.onnx -i x.npy").contains("y: f32[2, 3]"));
}

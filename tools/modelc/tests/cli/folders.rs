//! `modelc run` over a folder, on sounds, and on a library that takes frames.

use std::f64::consts::TAU;
use std::fs;

use hound::{SampleFormat, WavSpec, WavWriter};
use image::{RgbImage, RgbaImage};
use ndarray::array;

use crate::folder::Folder;
use crate::onnx::{F32, identity, model};

#[test]
fn each_file_gets_a_result_and_a_bad_one_is_named() {
    let folder = Folder::with(identity(F32, "1,2,2,3"));
    fs::create_dir(folder.path("in")).unwrap();
    for (name, level) in [("a.png", 51), ("a.bmp", 102), ("z.png", 255)] {
        RgbImage::from_pixel(4, 4, [level; 3].into()).save(folder.path(&format!("in/{name}"))).unwrap();
    }
    folder.write("in/broken.png", b"\x89PNG\r\n\x1a\n");
    folder.write("in/notes.txt", "");
    let (out, error) = folder.exits("run model.onnx -i in -o out/deep -o drawn/*.png", 3);
    assert!(
        error.contains("in/broken.png") && error.contains("1 of 4 samples failed") && out.contains("z.npy"),
        "{error}"
    );
    for (name, level) in [("a.png", 0.2), ("a.bmp", 0.4), ("z", 1.0)] {
        assert!(folder.read_npy::<f32>(&format!("out/deep/{name}.npy")).iter().all(|it| (it - level).abs() < 1e-6));
        assert_eq!(image::open(folder.path(&format!("drawn/{name}.png"))).unwrap().width(), 2);
    }
    let json: serde_json::Value = serde_json::from_str(&folder.exits("run model.onnx -i in --json", 3).0).unwrap();
    let results = &json["results"];
    assert!(
        results[2]["error"].is_string() && results[3]["file"] == "in/z.png" && results[3]["outputs"][0]["max"] == 1.0
    );
    folder.fails("run model.onnx -i in -o one.npy", 2, "give -o a folder");
    folder.fails("run model.onnx -i out/deep -o out/deep", 2, "it is an input");
}

#[test]
fn several_outputs_go_into_one_file() {
    let folder = Folder::with(model(&["Neg"], F32, &[("a", "x"), ("b", "y")], "2"));
    fs::create_dir(folder.path("in")).unwrap();
    folder.write_npy("in/0.npy", &array![1.0_f32, 2.0]);
    folder.succeeds("run model.onnx -i a=in -i b=in -o out");
    folder.write("back.onnx", model(&["Neg"], F32, &[("x", "a"), ("y", "b")], "2"));
    assert_eq!(folder.json("run back.onnx -i out/0.npz")["outputs"][1]["values"], serde_json::json!([1.0, 2.0]));
}

/// A tenth of a second of these tones, in each channel alike.
fn write_tones(folder: &Folder, spec: WavSpec, tones: &[f64]) {
    let mut file = WavWriter::create(folder.path("tones.wav"), spec).unwrap();
    for n in (0..spec.sample_rate / 10).flat_map(|n| std::iter::repeat_n(n, spec.channels.into())) {
        let level: f64 =
            tones.iter().map(|tone| 0.4 * (TAU * tone * f64::from(n) / f64::from(spec.sample_rate)).sin()).sum();
        match spec.sample_format {
            SampleFormat::Float => file.write_sample(level as f32),
            SampleFormat::Int => {
                file.write_sample((level * 2_f64.powi(i32::from(spec.bits_per_sample) - 1)).round() as i32)
            }
        }
        .unwrap();
    }
}

#[test]
fn a_sound_gives_the_same_values_however_it_is_saved() {
    let folder = Folder::with(identity(F32, "n,time"));
    folder.succeeds("model.onnx");
    // A tone past half of the model's rate must go, and not fold back.
    for (channels, sample_rate, bits_per_sample, sample_format, tones) in [
        (1, 16000, 16, SampleFormat::Int, &[440.0][..]),
        (2, 44100, 24, SampleFormat::Int, &[440.0, 9000.0]),
        (1, 8000, 32, SampleFormat::Float, &[440.0]),
    ] {
        write_tones(&folder, WavSpec { channels, sample_rate, bits_per_sample, sample_format }, tones);
        folder.succeeds("run model.so -i tones.wav --sample-rate 16000 -o y.npy");
        let got = folder.read_npy::<f32>("y.npy");
        assert_eq!(got.shape(), [1, 1600]);
        for n in 100..1500 {
            assert!(
                (f64::from(got[[0, n]]) - 0.4 * (TAU * 440.0 * n as f64 / 16000.0).sin()).abs() < 2e-4,
                "{sample_rate}"
            );
        }
    }
    assert!(
        folder.succeeds("run model.so -i tones.wav --dim time=400").contains("at 8000 Hz, its first 0.050 of 0.100 s")
    );
    folder.succeeds("run model.so -i tones.wav --dim time=900 -o y.npy");
    assert!(folder.read_npy::<f32>("y.npy").iter().skip(800).all(|&level| level == 0.0));
    folder.write("cut.wav", &folder.read("tones.wav")[..100]);
    folder.fails("run model.so -i cut.wav", 3, "a broken WAV file");
    folder.write("features.onnx", identity(F32, "1,49,10"));
    folder.fails("run features.onnx -i tones.wav", 2, "takes no waveform");
}

#[test]
fn a_picture_gives_the_same_values_whoever_prepares_it() {
    let folder = Folder::with(identity(F32, "1,3,5,6"));
    let pixel = |x: u32, y: u32| [(x * 7) as u8, (y * 11) as u8, (x * y) as u8, if x < 9 { 0 } else { 255 }].into();
    RgbaImage::from_fn(31, 17, pixel).save(folder.path("photo.png")).unwrap();
    folder.succeeds("run model.onnx -i photo.png --range -1,1 --bgr -o plain.npy");
    for format in ["rgb", "bgra"] {
        folder.succeeds(&format!("model.onnx --picture {format} --range -1,1 --bgr"));
        folder.succeeds("run model.so -i photo.png -o frames.npy");
        let apart = folder.read_npy::<f32>("plain.npy") - folder.read_npy::<f32>("frames.npy");
        assert!(apart.iter().all(|it| it.abs() < 1e-5), "{format}: {apart}");
    }
    folder.fails("run model.so -i photo.png --mean 0.5", 2, "prepares its pictures itself");
    for against in ["tract", "interpreter"] {
        folder.succeeds(&format!("diff model.onnx --picture bgr --std 0.5 -i photo.png --layers --against {against}"));
    }
}

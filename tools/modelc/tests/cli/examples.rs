//! Builds and runs the C and Rust examples of `docs/examples`, on a photo of an astronaut.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use image::RgbImage;

use crate::folder::{Folder, output};
use crate::onnx::{F32, U8, model};

/// Her cheek and her orange suit, and then a red stripe of the flag behind her and the nose of the model shuttle.
const PERSON: [(u32, u32); 2] = [(200, 130), (150, 330)];
const BACKGROUND: [(u32, u32); 2] = [(40, 180), (415, 60)];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn setting(name: &str, value: impl AsRef<Path>) -> String {
    format!("-D{name}={}", value.as_ref().display())
}

/// The package has no lock file of its own, and takes the versions that the workspace has.
fn cargo(verb: &str, package: &Path) -> Command {
    fs::copy(root().join("Cargo.lock"), package.join("Cargo.lock")).unwrap();
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(package).arg(verb).arg("--target-dir").arg(root().join("target/examples"));
    command
}

#[test]
#[ignore = "builds the compiler again, for the example's build script"]
fn the_rust_example_cuts_the_person_out() {
    let (folder, example) = (Folder::new(), root().join("docs/examples/rust"));
    let cargo = |verb| {
        let mut command = cargo(verb, &example);
        command.env("SELFIE_MODEL", models::fetch("selfie_seg_f16").unwrap());
        command
    };
    output(cargo("run").arg(models::fetch("astronaut").unwrap()).arg(folder.path("out.png")));
    let result = image::open(folder.path("out.png")).unwrap().into_rgba8();
    assert!(PERSON.iter().all(|&at| result[at][3] > 245) && BACKGROUND.iter().all(|&at| result[at][3] < 10));
    output(cargo("clippy").args(["--", "-D", "warnings"]));
}

#[test]
#[ignore = "builds the compiler again, for a build script"]
fn a_wrapper_takes_any_names_and_follows_its_model() {
    let folder = Folder::with(model(&["Neg"], F32, &[("type", "self"), ("\"]\n```", "a:0")], "n,2"));
    folder.write("deep.onnx", model(&["Identity"], U8, &[("x", "y")], "1,1,1,1,1,1,2"));
    let manifest = fs::read_to_string(root().join("docs/examples/rust/Cargo.toml")).unwrap();
    folder.write("Cargo.toml", manifest.replace("../../..", root().to_str().unwrap()).replace("cutout", "names"));
    let script = r#"fn main() {
        for (name, file) in [("first", "model.onnx"), ("second", "model.onnx"), ("deep", "deep.onnx")] {
            modelc_compiler::embed(name, file, &Default::default()).unwrap();
        }
        assert!(modelc_compiler::embed("../up", "model.onnx", &Default::default()).is_err());
    }"#;
    folder.write("build.rs", script);
    let program = r#"#![deny(warnings)]
        use modelc_runtime::ndarray::{ArrayD, array};
        modelc_runtime::include_model!(mod first);
        modelc_runtime::include_model!(mod second);
        modelc_runtime::include_model!(pub mod deep);
        fn main() -> modelc_runtime::Result<()> {
            let (x, wide, options) = (array![[1.0, -2.0]], array![[1.0, 2.0, 3.0]], Default::default());
            let mut first = first::Model::new(&options)?;
            let mut second = second::Model::beside(first.session(), &options)?;
            let once = first.run(first::Inputs { r#type: x.view(), input_1: x.view() })?;
            let twice = second.run(second::Inputs { r#type: once.output_0, input_1: once.a_0 })?;
            print!("{} {} ", once.output_0, twice.a_0);
            let bytes = ArrayD::from_elem(vec![1, 1, 1, 1, 1, 1, 2], 7);
            print!("{} ", deep::Model::new(&options)?.run(deep::Inputs { x: bytes.view() })?.y.sum());
            let error = first.run(first::Inputs { r#type: wide.view(), input_1: x.view() }).unwrap_err();
            print!("{}", error.to_string().contains("\"type\""));
            Ok(())
        }"#;
    fs::create_dir(folder.path("src")).unwrap();
    folder.write("src/main.rs", program);
    assert_eq!(output(&mut cargo("run", &folder.path(""))), "[[-1, 2]] [[1, -2]] 14 true");
    folder.write("model.onnx", model(&["Relu"], F32, &[("type", "self"), ("?", "a:0")], "n,2"));
    assert_eq!(output(&mut cargo("run", &folder.path(""))), "[[1, 0]] [[1, 0]] 14 true");
}

mod slow {
    use super::*;

    #[test]
    fn the_c_example_greys_the_background_of_a_portrait() {
        let folder = Folder::new();
        let [faces, selfie, photo] =
            ["face_detect_f16", "selfie_seg_f16", "astronaut"].map(|it| models::fetch(it).unwrap());
        let settings = [
            setting("MODELC", env!("CARGO_BIN_EXE_modelc")),
            setting("FACES_MODEL", faces),
            setting("SELFIE_MODEL", selfie),
        ];
        let (source, build) = (root().join("docs/examples/c"), folder.path("a build"));
        let strict = "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror";
        output(Command::new("cmake").arg("-S").arg(source).arg("-B").arg(&build).args(settings).arg(strict));
        output(Command::new("cmake").arg("--build").arg(&build));

        let portrait = |photo: &RgbImage| {
            let header = format!("P6\n# A comment\n{} {}\n255\n", photo.width(), photo.height());
            folder.write("photo.ppm", [header.as_bytes(), photo.as_raw()].concat());
            Command::new(build.join("portrait")).stdin(File::open(folder.path("photo.ppm")).unwrap()).output().unwrap()
        };
        let photo = image::open(photo).unwrap().into_rgb8();
        let result = portrait(&photo).stdout.strip_prefix(b"P6\n512 512\n255\n").unwrap().to_vec();
        let result = RgbImage::from_raw(512, 512, result).unwrap();
        let colour = |picture: &RgbImage, at| picture[at].0.iter().max().unwrap() - picture[at].0.iter().min().unwrap();
        for (places, kept) in [(PERSON, true), (BACKGROUND, false)] {
            for at in places {
                let [before, after] = [&photo, &result].map(|picture| colour(picture, at));
                assert!(
                    before > 30 && if kept { before.abs_diff(after) < 5 } else { after < 5 },
                    "{at:?}: {before}, {after}"
                );
            }
        }
        let blank = portrait(&RgbImage::from_pixel(64, 48, [90, 140, 200].into()));
        assert_eq!((blank.status.code(), &blank.stderr[..]), (Some(1), &b"portrait: the photo shows no face\n"[..]));
    }
}

//! Builds and runs the examples of `docs/examples`: those in C and Rust on a photo of an astronaut.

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

#[test]
#[ignore = "needs Mono, Java and JNA"]
fn the_csharp_and_java_examples_print_the_output() {
    let (folder, examples) = (Folder::with(model(&["Neg"], F32, &[("x", "y")], "1,3")), root().join("docs/examples"));
    folder.succeeds("model.onnx -o libmodel.so");
    let run = |program: &str| {
        let mut command = Command::new(program);
        command.current_dir(folder.path("")).env("LD_LIBRARY_PATH", ".");
        command
    };
    output(run("mcs").args(["-unsafe", "-warnaserror", "-out:Scores.exe"]).arg(examples.join("csharp/Scores.cs")));
    let values = ["1.5", "-2.25", "0.5"];
    assert_eq!(output(run("mono").arg("Scores.exe").args(values)), "-1.5\n2.25\n-0.5\n");
    let java = examples.join("java/Scores.java");
    assert_eq!(
        output(run("java").args(["-cp", "/usr/share/java/jna.jar"]).arg(java).args(values)),
        "-1.5\n2.25\n-0.5\n"
    );
}

#[test]
fn the_cmake_package_follows_a_cross_build() {
    let folder = Folder::with(model(&["Neg"], F32, &[("x", "y")], "2"));
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(cross C)\nfind_package(modelc REQUIRED)\n\
modelc_add_model(neg model.onnx OPTIONS --optimise size)\nadd_executable(main main.c)\ntarget_link_libraries(main neg)\n";
    folder.write("CMakeLists.txt", lists);
    let source = r#"#include "neg.h"
        #include <stdio.h>
        int main(void) {
          modelc_tensor x = {(float[]){1, -2}, 8, (int64_t[])NEG_INPUT0_DIMS, 1, MODELC_F32}, y = {0};
          modelc_session *session;
          return neg_create(0, &session) || neg_run(session, 0, &x, &y) || !printf("%g", ((float *)y.data)[1]);
        }"#;
    folder.write("main.c", source);
    let settings = [
        setting("MODELC", env!("CARGO_BIN_EXE_modelc")),
        setting("modelc_DIR", root().join("tools/cmake")),
        setting("CMAKE_SYSTEM_NAME", "Windows"),
        setting("CMAKE_SYSTEM_PROCESSOR", "AMD64"),
        setting("CMAKE_C_COMPILER", "x86_64-w64-mingw32-gcc"),
    ];
    output(Command::new("cmake").current_dir(folder.path("")).args(["-B", "build"]).args(settings));
    output(Command::new("cmake").arg("--build").arg(folder.path("build")));
    assert_eq!(output(&mut harness::Host::Wine.program(&folder.path("build/main"))), "2");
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
            setting("modelc_DIR", root().join("tools/cmake")),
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

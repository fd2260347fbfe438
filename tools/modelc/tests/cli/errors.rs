//! Compiles that fail: their statuses and messages, and the files that survive them.

use std::fs;

use crate::folder::Folder;
use crate::onnx::{F32, model};

#[test]
fn a_wrong_command_line_is_status_2() {
    let folder = Folder::new();
    for (flags, cause) in [
        ("--fast", "--fast"),
        ("model.so", "an output follows -o"),
        ("--emit exe", "shared, static, object, coco, mim, llvm, asm"),
        ("--numerics sloppy", "standard, exact"),
        ("--target pentium9", "modelc targets"),
        ("--target x86_64-unknown-freebsd", "its libraries run on linux, windows"),
        ("--os beos", "only linux, windows"),
        ("--os windows --target arm64-apple-darwin", "both Windows and macOS"),
        ("--os ios --target x86-64", "x86-64 code does not run on iOS"),
        ("--os android --target cuda", "no driver for Android"),
        ("-o model.obj", "write a static library, .lib"),
        ("--os macos -o model.o", "write a static library, .a"),
        ("--soname a.so -o model.a", "only a shared library"),
        ("--soname ../a.dll -o model.dll", "cannot name a shared library"),
        ("--prefix 9-lives", "9-lives"),
        ("--shape z=2,3", "`z`"),
        ("--shape 2,-3", "-3"),
        ("--dim seq", "seq"),
        ("--data-layout dl_spec<f32>", "--data-layout"),
        (r#"--data-layout dl_spec<"dlti.endianness"="big">"#, "dlti.endianness"),
        (r#"--data-layout dl_spec<"modelc.features"="+warp">"#, "warp"),
        ("--pipeline module(", "character 8"),
        ("--pipeline module(func(nope))", "hoist-object"),
        ("--pipeline module(lower-copy)", "runs on a func"),
        ("--pipeline module(func(lower-copy))", "`emit` is missing"),
        ("--pipeline module(func(fuse{speed=1})) --print-pipeline", "no option `speed`"),
        ("--print-after nope", "plan-memory"),
        ("-X nope:on", "the plugins are"),
        ("-X cpu:nope", "no argument `nope`"),
        ("-o missing/model.so", "no folder missing"),
        ("--os linux -o model.dll", "for Windows"),
        ("--os android -o MODEL.LIB", "for Windows"),
        ("--os windows -o libmodel.1.dylib", "for macOS"),
        ("--os linux -o model.wasm", "for the web"),
        ("-o .", "folder"),
        ("-o -", "standard output"),
        ("-o model.h", "the library has that name"),
        ("--emit mim --json", "-o FILE"),
    ] {
        folder.fails(&format!("model.onnx {flags}"), 2, cause);
    }
    folder.fails("", 2, "Usage");
    folder.fails("-o model.so", 2, "MODEL");
    folder.fails("targets pentium9", 2, "pentium9");
}

#[test]
fn a_foreign_file_is_status_3_and_is_named_for_what_it_is() {
    let folder = Folder::new();
    folder.succeeds("model.onnx");
    let library = folder.read("model.so");
    for (content, cause) in [
        (&b""[..], "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (b"\xef\xbb\xbf\n\n<!DOCTYPE html><html>", "HTML"),
        (b"PK\x03\x04 model.onnx", "zip"),
        (b"PK\x03\x04 archive/data.pkl", "PyTorch"),
        (b"PK\x03\x04 metadata.json{\"keras_version\"", "Keras"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b"\x80\x02\x8a\x0a", "PyTorch"),
        (b"\x1f\x8b\x08", "gzip"),
        (&library, "compiled library"),
        (b"just some words", "neither a TFLite nor an ONNX model"),
    ] {
        folder.write("model.tflite", content);
        folder.fails("model.tflite", 3, cause);
    }
    folder.fails("absent.onnx", 3, "absent.onnx: no such file");
    folder.fails("model.onnx --data-layout @absent.spec", 3, "absent.spec: no such file");
    fs::create_dir(folder.path("saved_model")).unwrap();
    folder.fails("saved_model", 3, "is a folder");
    assert!(folder.read("model.so") == library);
}

#[test]
fn a_truncated_model_is_status_3() {
    let folder = Folder::new();
    folder.write("cut.so", "the old library");
    for name in ["face_detect_f16", "ppocr_cls"] {
        let whole = fs::read(models::fetch(name).unwrap()).unwrap();
        for length in [1, 9, 100, whole.len() / 2, whole.len() - 40] {
            folder.write("cut.bin", &whole[..length]);
            folder.fails("cut.bin", 3, "cut.bin");
        }
    }
    assert_eq!(folder.read("cut.so"), b"the old library");
}

#[test]
fn what_modelc_lacks_is_status_4() {
    let folder = Folder::new();
    folder.write("model.onnx", model(&["ImageDecoder", "Relu", "Unheard", "ImageDecoder"], F32, &[("x", "y")], "2,2"));
    folder.fails("model.onnx", 4, "ImageDecoder");
    folder.fails("model.onnx", 4, "Unheard");
}

#[test]
fn a_broken_linker_or_a_missing_temporary_folder_is_status_5() {
    let (folder, programs) = (Folder::new(), Folder::new());
    folder.write("model.so", "the old library");
    programs.write("ld.lld-22", "not a program");
    for (variable, place, cause) in [("PATH", "", "lld"), ("TMPDIR", "absent", "absent")] {
        let output = folder.command("model.onnx").env(variable, programs.path(place)).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(5) && error.contains(cause), "{error}");
    }
    assert_eq!(folder.names(), ["model.onnx", "model.so"]);
    assert_eq!(folder.read("model.so"), b"the old library");
}

#[test]
fn a_bug_is_status_70_and_names_the_pass() {
    let folder = Folder::with(model(&["Identity", "Transpose"], F32, &[("x", "y")], "2,2"));
    let line = "model.onnx --emit coco --pipeline module(func(fixpoint{max=1}(lower-copy,hoist-object)))";
    folder.fails(line, 70, "never settled: ");
    folder.fails(line, 70, "report");
}

#[test]
fn the_model_and_a_foreign_header_are_never_replaced() {
    let folder = Folder::new();
    let model = folder.read("model.onnx");
    std::os::unix::fs::symlink("model.onnx", folder.path("link.so")).unwrap();
    folder.write("net.h", &model);
    folder.write("net2.so", &model);
    for line in ["model.onnx -o ./model.onnx", "model.onnx -o link.so --emit asm", "net.h", "net2.so"] {
        folder.fails(line, 2, "it is an input");
    }
    assert!(["model.onnx", "net.h", "net2.so"].iter().all(|name| folder.read(name) == model));

    folder.write("model.h", "int mine;\n");
    folder.write("model.so", "the old library");
    folder.fails("model.onnx", 2, "model.h: modelc did not write");
    assert_eq!([folder.read("model.h"), folder.read("model.so")], [&b"int mine;\n"[..], b"the old library"]);
}

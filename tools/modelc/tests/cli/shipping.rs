//! What goes to other machines and into other programs: variants, static libraries, completions and manual pages.

use std::process::Command;

use serde_json::Value;

use crate::folder::{Folder, output};
use crate::onnx::{F32, Graph, identity, model};

fn with_model(name: &str) -> Folder {
    let folder = Folder::new();
    folder.write("real", std::fs::read(models::fetch(name).unwrap()).unwrap());
    folder
}

fn targets(report: &Value) -> &[Value] {
    report["targets"].as_array().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn variants_share_their_weights_and_say_what_they_cost() {
    let values: Vec<f32> = (0..256 * 200).map(|n| n as f32).collect();
    let product = Graph::default().weights("w", &[256, 200], &values).node("MatMul", "", &["x", "w"], "y");
    let folder = Folder::with(product.finish(F32, &[24, 256], "y"));
    let report = folder.json("model.onnx --target x86-64");
    let names: Vec<_> = targets(&report).iter().map(|target| target["processor"].as_str().unwrap()).collect();
    assert_eq!(names, ["x86-64-v4", "x86-64-v3", "x86-64-v2"]);
    for (position, target) in targets(&report).iter().enumerate() {
        let (read, added) = (number(&target["memory"]["weight_bytes"]), number(&target["cost"]["weight_bytes"]));
        assert!(read >= 256 * 200 * 4 && added == if position == 0 { read } else { 0 }, "{target}");
        assert!(number(&target["cost"]["code_bytes"]) > 0 && !target["features"].to_string().contains("vnni"));
    }
    assert!(number(&report["file_bytes"]) < 256 * 200 * 4 * 3 / 2);
    assert_eq!(folder.json("inspect model.so")["targets"], report["targets"]);

    folder.write("specs", folder.succeeds("targets x86-64"));
    assert!(folder.succeeds("model.onnx --data-layout @specs -o same.so").contains("and 0 B of weights"));
    assert!(folder.read("same.so") == folder.read("model.so"));
}

#[test]
fn only_an_integer_model_has_variants_for_dot_products() {
    let folder = with_model("wake_word_int8");
    assert_eq!(targets(&folder.json("model.onnx --target aarch64")).len(), 1);
    let summary = folder.succeeds("real --target aarch64");
    assert_eq!(["target ", "dotprod", "i8mm"].map(|word| summary.matches(word).count()), [2, 1, 0], "{summary}");
}

/// A model of one product, whose weights `bf16` does not hold.
fn with_product(rows: usize) -> Folder {
    let values: Vec<f32> = (0..512 * 256).map(|n| (n as f32).sin()).collect();
    let product = Graph::default().weights("w", &[512, 256], &values).node("MatMul", "", &["x", "w"], "y");
    Folder::with(product.finish(F32, &[rows, 512], "y"))
}

#[test]
fn a_library_has_variants_for_bf16_only_where_it_gains_and_the_summary_says_when_it_would() {
    let folder = with_product(96);
    for (target, feature, counts) in [
        ("aarch64", "i8mm", [1, 2]),
        ("x86-64", "avx512bf16", [3, 4]),
        ("x86-64+amx", "amx-tile", [3, 5]),
        ("sapphirerapids+amx", "amx-tile", [1, 2]),
    ] {
        let summaries =
            ["standard", "relaxed"].map(|it| folder.succeeds(&format!("model.onnx --target {target} --numerics {it}")));
        let count = |word: &str| summaries.each_ref().map(|summary| summary.matches(word).count());
        assert_eq!(
            [count("target "), count(feature), count("--numerics relaxed")],
            [counts, [0, 1], [1, 0]],
            "{summaries:?}"
        );
    }
    for target in ["x86-64-v3", "sapphirerapids", "aarch64-apple-macos"] {
        assert!(!folder.succeeds(&format!("model.onnx --target {target}")).contains("relaxed"), "{target}");
    }
    folder.fails("model.onnx --target x86-64-v3+amx", 2, "AVX-512 VNNI");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_library_for_amx_runs_without_it_and_diff_shows_what_relaxed_costs() {
    let features = r#"dl_spec<"modelc.features"="+sse2,+amx-tile,+amx-bf16">"#;
    let (folder, flags) = (with_product(96), format!("--numerics relaxed --target x86-64-v2 --data-layout {features}"));
    let report = folder.json(&format!("model.onnx {flags}"));
    let has_amx = Vec::from_iter(targets(&report).iter().map(|it| it["features"].to_string().contains("amx")));
    assert_eq!(has_amx, [true, false]);
    folder.succeeds(&format!("diff model.onnx --against interpreter {flags}"));

    // Reading the weights is all that a single row waits for.
    let (folder, diff) = (with_product(1), "diff model.onnx --against interpreter --numerics relaxed");
    assert!(folder.succeeds(diff).contains("5e-2 relative"));
    folder.exits(&format!("{diff} --rtol 1e-4"), 1);
    folder.succeeds(&format!("{diff} --rtol 4e-3"));
}

#[test]
fn two_models_and_two_copies_of_one_link_into_one_program() {
    let folder = Folder::new();
    folder.write("floor.onnx", model(&["Floor"], F32, &[("x", "y")], "2,3"));
    let baseline = if cfg!(target_arch = "x86_64") { "x86-64" } else { "aarch64" };
    folder.succeeds("model.onnx --prefix first -o libfirst.a");
    folder.succeeds("model.onnx --prefix second --emit object");
    folder.succeeds(&format!("floor.onnx --prefix third --emit static --target {baseline}"));
    let source = r#"
        #include <math.h>
        #include <stdio.h>
        #include "libfirst.h"
        #include "model.h"
        #include "floor.h"
        /* The support code has functions of these names too. */
        int fail, scheduler_start, modelc_program;
        #define RUN(P) { \
          modelc_session *session; \
          modelc_tensor y = {0}; \
          if (P##_create(&options, &session) || P##_run(session, 0, &x, &y)) return 1; \
          printf("%g %g, ", ((float *)y.data)[0], ((float *)y.data)[5]); \
          options.share_with = session; }
        int main(void) {
          modelc_options options = {sizeof options, 2};
          modelc_tensor x = {(float[6]){-1.5, [5] = 2.5}, 24, (int64_t[]){2, 3}, 2, MODELC_F32};
          RUN(first) RUN(second) RUN(third)
          printf("%d %s", first_create(0, 0), first_error(0));
          printf(" (%s)", second_error(0));
        }"#;
    folder.write("main.c", source);
    for linker in ["cc", "cc -static", "clang-22 -fuse-ld=lld -no-pie"] {
        let line = format!("{linker} -Wall -Werror -Wl,--fatal-warnings main.c -L. -lfirst model.o floor.a -o main");
        let words: Vec<_> = line.split(' ').collect();
        output(Command::new(words[0]).args(&words[1..]).current_dir(folder.path("")));
        let printed = output(&mut Command::new(folder.path("main")));
        assert_eq!(printed, "0 2.5, 0 2.5, -2 2, 1 the place for the session is null ()", "{linker}");
    }
    let globals = output(Command::new("llvm-nm-22").args(["--defined-only", "-gj"]).arg(folder.path("model.o")));
    assert_eq!(globals.replace("second_", ""), "create\ndescribe\ndestroy\nerror\nreset\nrun\n");

    folder.succeeds("model.onnx --prefix first -o again.a");
    assert!(folder.read("again.a") == folder.read("libfirst.a"));
    for (file, verb) in [("model.o", "run"), ("floor.a", "inspect"), ("floor.a", "")] {
        folder.fails(&format!("{verb} {file}"), 3, "static library or object");
    }
}

#[test]
fn the_header_gives_each_port_its_c_type() {
    let (folder, mut source) = (Folder::new(), String::new());
    let types = [(1, "float"), (2, "uint8_t"), (3, "int8_t"), (7, "int64_t"), (9, "uint8_t"), (10, "modelc_f16")];
    for (code, ty) in types {
        folder.write("model.onnx", identity(code, "5"));
        folder.succeeds(&format!("model.onnx --prefix m{code} -o m{code}.o"));
        source += &format!(
            "#include \"m{code}.h\"\n\
             M{code}_INPUT0_TYPE buffer{code}[M{code}_INPUT0_ELEMENTS];\n\
             _Static_assert(sizeof buffer{code} == M{code}_INPUT0_BYTES, \"\");\n\
             {ty} *input{code} = buffer{code};\n\
             M{code}_OUTPUT0_TYPE *output{code} = buffer{code};\n"
        );
    }
    let compiles = |rest: &str| {
        folder.write("main.c", format!("{source}{rest}\n"));
        let mut compiler = Command::new("cc");
        compiler.args(["-Wall", "-Werror", "-fsyntax-only", "main.c"]).current_dir(folder.path(""));
        compiler.output().unwrap().status.success()
    };
    assert!(compiles(""));
    assert!(!compiles("int8_t *wrong = buffer2;") && !compiles("void set(void) { buffer10[0] = 1.5f; }"));
}

#[test]
fn completions_and_manual_pages_follow_the_arguments() {
    let folder = Folder::new();
    folder.write("script", folder.succeeds("completions bash"));
    let complete = "source ./script; COMP_WORDS=(modelc run --dequantis); COMP_CWORD=2; _modelc modelc --dequantis run; \
                    echo $COMPREPLY";
    assert_eq!(output(Command::new("bash").args(["-c", complete]).current_dir(folder.path(""))), "--dequantise\n");
    assert!(folder.succeeds("completions zsh").starts_with("#compdef modelc"));
    folder.fails("completions csh", 2, "bash");

    folder.succeeds("manual man/man1");
    for (page, flag) in [("modelc", r"\-\-data\-layout"), ("modelc-diff", r"\-\-against")] {
        assert!(String::from_utf8(folder.read(&format!("man/man1/{page}.1"))).unwrap().contains(flag));
    }
    folder.fails("manual script", 5, "cannot write in script");
}

#[test]
fn a_name_chooses_the_system_and_lies_inside_the_library() {
    let folder = Folder::with(model(&["Relu"], F32, &[("x", "y")], "n,3"));
    let has = |file: &str, text: &str| folder.read(file).windows(text.len()).any(|part| part == text.as_bytes());
    for (flags, file, triple, inside) in [
        ("-o Net.DLL", "Net.DLL", "x86_64-pc-windows-msvc", "Net.DLL"),
        ("--target arm64-windows", "model.dll", "aarch64-pc-windows-msvc", "model.dll"),
        ("-o libnet.dylib", "libnet.dylib", "aarch64-apple-macos", "@rpath/libnet.dylib"),
        ("--os ios -o Net --soname @rpath/Net.framework/Net", "Net", "aarch64-apple-ios", "@rpath/Net.framework/Net"),
        ("--os android -o libnet.so", "libnet.so", "aarch64-linux-android", "libnet.so"),
        ("--target x86-64-v2 --soname libnet.so.1", "model.so", "x86_64-unknown-linux-gnu", "libnet.so.1"),
    ] {
        let compiled = folder.json(&format!("model.onnx {flags}"));
        assert!(
            compiled["output"] == file && compiled["targets"][0]["triple"] == triple && has(file, inside),
            "{flags}"
        );
        assert_eq!(folder.json(&format!("inspect {file}"))["entries"], compiled["entries"], "{flags}");
    }
    assert!(has("Net.lib", "Net.DLL"));
    folder.fails("run model.dll", 5, "it is for Windows");

    folder.succeeds("model.onnx -o model.lib");
    folder.succeeds("model.onnx -o model.dll");
    folder.write("model.lib", "another's");
    folder.fails("model.onnx -o model.dll", 2, "modelc did not write the file that is there");
    assert_eq!(folder.read("model.lib"), b"another's");
}

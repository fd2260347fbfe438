//! Libraries for microcontrollers: the verbs, and whole firmware under qemu.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::folder::{Folder, output};
use crate::onnx::{F32, model};

const GCC: &str = "arm-none-eabi-gcc -mcpu=cortex-m4";

fn example() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/examples/firmware")
}

/// Links the program with the example's board and `model.a`, and gives so many bytes of its answer to the input.
fn answer(folder: &Folder, compiler: &str, program: &Path, input: &[u8], length: usize) -> Vec<u8> {
    let (name, flags) = compiler.split_once(' ').unwrap();
    let mut link = Command::new(name);
    link.current_dir(folder.path(""))
        .args(flags.split(' '))
        .args("-O2 -Wall -Werror -ffreestanding -nostdlib -I. -I".split(' '));
    output(
        link.arg(example())
            .arg("-T")
            .args([&example().join("board.ld"), &example().join("board.c"), program])
            .arg("model.a"),
    );
    let mut board = Command::new("timeout")
        .args(
            "60 qemu-system-arm -machine mps2-an386 -display none -monitor none -nic none -serial stdio -kernel"
                .split(' '),
        )
        .arg(folder.path("a.out"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut bytes = vec![0; length];
    board.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("the board says that it listens");
    board.stdin.as_mut().unwrap().write_all(input).unwrap();
    let read = board.stdout.as_mut().unwrap().read_exact(&mut bytes);
    // SAFETY: it is a child that has not been waited for. It passes the signal on.
    unsafe { libc::kill(board.id() as i32, libc::SIGTERM) };
    board.wait().and(read).unwrap();
    bytes
}

#[test]
fn the_example_gives_litert_s_scores_with_either_compiler_and_either_kind_of_floats() {
    let (folder, path) = (Folder::new(), models::fetch("wake_word_int8").unwrap());
    let runs = models::quantised_layers(&path).unwrap().remove(0).runs;
    let summary = folder.succeeds(&format!("{} --target cortex-m4 -o model.a", path.display()));
    assert!(["\nflash ", "\nRAM ", "\nstack "].iter().all(|label| summary.contains(label)), "{summary}");
    let input = Vec::from_iter(runs.iter().flat_map(|run| run.inputs[0].bytes.clone()));
    let scores = Vec::from_iter(runs.iter().flat_map(|run| run.outputs[0].bytes.clone()));
    let clang = "clang-22 --target=thumbv7em-none-eabihf -mcpu=cortex-m4 -fuse-ld=lld";
    for compiler in [&format!("{GCC} -mfloat-abi=soft"), &format!("{GCC} -mfloat-abi=hard"), clang] {
        assert_eq!(answer(&folder, compiler, &example().join("main.c"), &input, scores.len()), scores, "{compiler}");
    }
}

#[test]
fn the_interface_keeps_its_rules() {
    let folder = Folder::with(model(&["Neg"], F32, &[("x", "y")], "n,2"));
    folder.fails("model.onnx --target cortex-m4", 2, "fix or bound the dimensions");
    folder.succeeds("model.onnx --target cortex-m4 --dim n=1..3");
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/firmware.c");
    assert_eq!(answer(&folder, &format!("{GCC} -mfloat-abi=hard"), &program, &[], 4), [0; 4]);
}

#[test]
fn the_verbs_take_an_archive_or_an_object() {
    let folder = Folder::with(model(&["Relu", "Neg"], F32, &[("x", "y")], "64,3"));
    for name in ["model.a", "model.o"] {
        folder.succeeds(&format!("model.onnx --target cortex-m55 --prefix own -o {name}"));
        assert_eq!(folder.succeeds(&format!("run {name} --prefix own")), folder.succeeds("run model.onnx"));
        folder.fails(&format!("run {name}"), 3, "--prefix");
    }
    assert_eq!(folder.json("inspect model.a")["targets"][0]["processor"], "cortex-m55");
    let count =
        |core: &str| folder.json(&format!("bench model.onnx --target {core}"))["instructions"].as_u64().unwrap();
    assert!(192 / 4 < count("cortex-m55") && count("cortex-m55") < count("cortex-m4"));
    folder.succeeds("diff model.onnx --target cortex-m0+ --against interpreter --layers");
}

#[test]
fn what_firmware_cannot_have_is_refused() {
    let folder = Folder::new();
    folder.fails("model.onnx --os none", 2, "needs its core");
    folder.fails("model.onnx --target cortex-m4 --os linux", 2, "both");
    folder.fails("model.onnx --target cortex-m4 --target cortex-m7", 2, "one core");
    folder.fails("model.onnx --target cortex-m4 -o model.so", 2, "end the name in .a");
    folder.fails("model.onnx --target cortex-m4 --max-memory 10", 4, "the least that one needs");
    folder.fails("bench model.onnx --target cortex-m4 --profile", 2, "counted, not timed");
}

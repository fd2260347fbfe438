//! Libraries under stress, as the programs `stress/main.c` and `loading.c` see them, and under the sanitizers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use modelc_compiler::Emit;
use modelc_llvm::{Kind, Options};
use models::Case;
use tempfile::TempDir;

use crate::builder::{Machine, clang, link, output};
use crate::sample;

const WRAPPED: [&str; 6] = ["calloc", "free", "mmap", "munmap", "pthread_create", "pthread_join"];
const TASKS: [&str; 5] = ["buffers", "threads", "forks", "shortages", "stack"];

/// Between them these have open dimensions, branches, loops, sizes and indices from data, state and several entries.
/// None has a loop that hostile values could make endless.
const SMALL_CASES: [&str; 4] =
    ["onnx/if_with_two_shapes", "onnx/loop_that_shrinks", "onnx/reshape_by_data", "tflite/shared_variable"];
const LARGER_CASES: [&str; 4] =
    ["onnx/gather", "onnx/loop_with_growing_cache", "onnx/nonzero_and_compress", "onnx/open_attention"];

#[derive(Clone, Copy, PartialEq)]
enum Sanitizer {
    None,
    Address,
    Thread,
}

/// A folder with the parts of `stress/main.c` that are the same for every model.
struct Rig {
    folder: TempDir,
    flags: &'static [&'static str],
}

fn sources(folder: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "c")).collect()
}

impl Rig {
    fn new(sanitizer: Sanitizer) -> Rig {
        let flags: &[&str] = match sanitizer {
            Sanitizer::None => &[],
            Sanitizer::Address => &["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
            Sanitizer::Thread => &["-g", "-fsanitize=thread"],
        };
        let rig = Rig { folder: tempfile::tempdir().unwrap(), flags };
        let object = ["-r", "-nostdlib", "-fno-sanitize-link-runtime", "-o"];
        output(rig.clang().args(sources("tests/library/stress")).args(object).arg("stress.o"));
        if sanitizer != Sanitizer::None {
            output(rig.clang().arg("-ffreestanding").args(sources("support")).args(object).arg("support.o"));
        }
        fs::create_dir(rig.path("driver")).unwrap();
        std::os::unix::fs::symlink(gpu_emulator::shared_build(), rig.path("driver/libcuda.so.1")).unwrap();
        rig
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn clang(&self) -> Command {
        let mut command = clang(self.folder.path());
        command.args(self.flags);
        command
    }

    /// Links the program from `model.o` and these. Support code under a sanitizer displaces the object's own.
    fn link(&self, arguments: impl IntoIterator<Item = String>) {
        let mut command = self.clang();
        if !self.flags.is_empty() {
            let exposed = ["--globalize-symbol=modelc_program", "--globalize-symbol=support.*"];
            let mut objcopy = Command::new("llvm-objcopy-22");
            output(objcopy.args(["--wildcard", "--weaken-symbol=support.*"]).args(exposed).arg(self.path("model.o")));
            command.arg("support.o");
        }
        output(command.args(arguments).args(["model.o", "-lm", "-fuse-ld=lld", "-o", "main"]));
    }

    fn link_stress(&self) {
        self.link(WRAPPED.map(|name| format!("-Wl,--wrap={name}")).into_iter().chain(["stress.o".into()]));
    }

    fn take_sample(&self, entries: usize) {
        let mut world = sample::world("native");
        world.program.entries.truncate(entries);
        fs::write(self.path("model.h"), modelc_llvm::header(&world.program, "modelc")).unwrap();
        let options = Options { kind: Kind::Object, ..Options::default() };
        modelc_llvm::link(&[world], &options, &self.path("model.o"), &|_, _| ()).unwrap();
        self.link_stress();
    }

    fn program(&self) -> Command {
        let mut command = Command::new(self.path("main"));
        command.env("LD_LIBRARY_PATH", self.path("driver")).env("MODELC_EMULATOR_DEVICES", "2");
        command.env("TSAN_OPTIONS", "atexit_sleep_ms=0 halt_on_error=1");
        command
    }

    fn stress(&self, case: &Case, target: &str, tasks: &[&str]) {
        println!("{} for {target}", case.name);
        let options = modelc_compiler::Options::default().target(target).emit(Emit::Object);
        let options = case.shapes.iter().fold(options, modelc_compiler::Options::shape);
        fs::write(self.path("model.o"), modelc_compiler::compile(&case.model, &options).unwrap().bytes()).unwrap();
        self.link_stress();
        let extents = case.runs[0].inputs.iter().flat_map(|input| &input.shape).map(usize::to_string);
        print!("{}", output(self.program().args(tasks).args(extents)));
    }

    /// Runs the tasks on the sample and on the cases, and `interface.c` too. `report` is what `fault` must cause.
    fn check_sanitized(&self, tasks: &[&str], fault: &str, report: &str) {
        self.take_sample(3);
        let errors = String::from_utf8(self.program().arg(fault).output().unwrap().stderr).unwrap();
        assert!(errors.contains(report) && errors.contains("support/ports.c"), "{errors}");
        output(self.program().args(tasks));
        self.link(["-I.".into(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/library/interface.c").into()]);
        assert_eq!(output(&mut self.program()), "ok\n");
        cases(&[SMALL_CASES, LARGER_CASES].concat()).for_each(|case| self.stress(&case, "native", tasks));
    }
}

fn cases(names: &[&str]) -> impl Iterator<Item = Case> {
    let all = models::cases().unwrap();
    names.iter().map(move |name| all.iter().find(|case| case.name == *name).expect(name).clone())
}

#[test]
fn guard_pages_threads_forks_shortages_and_a_small_stack_change_no_result() {
    let rig = Rig::new(Sanitizer::None);
    rig.take_sample(3);
    let statuses = output(rig.program().args(TASKS));
    assert!([" 0", " 1", " 2"].iter().all(|status| statuses.contains(status)), "{statuses}");
}

#[test]
fn a_million_runs_leave_resident_memory_flat() {
    let rig = Rig::new(Sanitizer::None);
    // The third entry is slow.
    rig.take_sample(2);
    println!("{}", output(rig.program().arg("million")));
}

#[test]
fn loading_again_and_again_leaves_nothing_and_a_full_heap_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(link(&sample::world("native"), "modelc", folder.path(), "model"), folder.path().join("copy.so")).unwrap();
    Machine::This.build(folder.path(), include_str!("loading.c"), &[]);
    assert_eq!(Machine::This.run(folder.path()), "ok\n");
}

#[test]
#[ignore = "runs each of several models a million times"]
fn compiled_models_bear_every_stress() {
    let rig = Rig::new(Sanitizer::None);
    cases(&LARGER_CASES).for_each(|case| rig.stress(&case, "native", &TASKS));
    cases(&SMALL_CASES).for_each(|case| rig.stress(&case, "native", &[&TASKS[..], &["million"]].concat()));
}

#[test]
#[ignore = "needs libclang-rt-22-dev"]
fn the_support_code_is_clean_under_the_address_sanitizer() {
    let (rig, tasks) = (Rig::new(Sanitizer::Address), ["buffers", "threads", "forks", "shortages"]);
    rig.check_sanitized(&tasks, "overrun", "heap-buffer-overflow");
    cases(&SMALL_CASES).for_each(|case| rig.stress(&case, "cuda:sm_80", &tasks));
}

#[test]
#[ignore = "needs libclang-rt-22-dev"]
fn the_support_code_is_clean_under_the_thread_sanitizer() {
    Rig::new(Sanitizer::Thread).check_sanitized(&["buffers", "threads", "shortages"], "race", "data race");
}

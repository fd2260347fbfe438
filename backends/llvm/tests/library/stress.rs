//! Libraries under stress, as the programs `stress/main.c` and `loading.c` see them, and under the sanitizers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::Host;
use modelc_compiler::Emit;
use modelc_llvm::{Kind, Options};
use models::Case;
use tempfile::TempDir;

use crate::builder::{compiler, link, link_as, output, printed, program, spec_on};
use crate::sample;

const TASKS: [&str; 5] = ["buffers", "threads", "shortages", "stack", "forks"];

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
    host: Host<'static>,
    flags: &'static [&'static str],
}

fn sources(folder: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "c")).collect()
}

impl Rig {
    fn new(host: Host<'static>, sanitizer: Sanitizer) -> Rig {
        let flags: &[&str] = match sanitizer {
            Sanitizer::None => &[],
            Sanitizer::Address => &["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
            Sanitizer::Thread => &["-g", "-fsanitize=thread"],
        };
        let rig = Rig { folder: tempfile::tempdir().unwrap(), host, flags };
        let object = ["-r", "-nostdlib", "-o"];
        let own = [sources("tests/library/stress"), sources(&format!("tests/library/{}", host.os()))].concat();
        let object = [&["-fno-sanitize-link-runtime"][..flags.len().min(1)], &object].concat();
        output(rig.compiler().args(own).args(&object).arg("stress.o"));
        if sanitizer != Sanitizer::None {
            let system = concat!(env!("CARGO_MANIFEST_DIR"), "/support/system/linux.c");
            output(
                rig.compiler().args(["-ffreestanding", system]).args(sources("support")).args(&object).arg("support.o"),
            );
        }
        fs::create_dir(rig.path("driver")).unwrap();
        std::os::unix::fs::symlink(gpu_emulator::shared_build(), rig.path("driver/libcuda.so.1")).unwrap();
        rig
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn compiler(&self) -> Command {
        let mut command = compiler(self.host, self.folder.path());
        command.args(self.flags);
        command
    }

    /// Windows has only archives, and no `fork`.
    fn model(&self) -> (&str, Kind, Emit, &[&'static str]) {
        match self.host {
            Host::Wine => ("model.lib", Kind::Static, Emit::Static, &TASKS[..4]),
            _ => ("model.o", Kind::Object, Emit::Object, &TASKS),
        }
    }

    /// Links the program from `model.o` and these. Support code under a sanitizer displaces the object's own.
    fn link(&self, arguments: impl IntoIterator<Item = String>) {
        let mut command = self.compiler();
        if !self.flags.is_empty() {
            let exposed = ["--globalize-symbol=modelc_program", "--globalize-symbol=support.*"];
            let mut objcopy = Command::new("llvm-objcopy-22");
            output(objcopy.args(["--wildcard", "--weaken-symbol=support.*"]).args(exposed).arg(self.path("model.o")));
            command.args(["support.o", "-fuse-ld=lld"]);
        }
        output(command.args(arguments).args([self.model().0, "-lm", "-o", "main"]));
    }

    fn link_stress(&self) {
        let wrapped = match self.host {
            Host::Wine => ["HeapAlloc", "HeapFree", "VirtualAlloc", "VirtualFree", "CreateThread", "CloseHandle"],
            _ => ["calloc", "free", "mmap", "munmap", "pthread_create", "pthread_join"],
        };
        self.link(wrapped.map(|name| format!("-Wl,--wrap={name}")).into_iter().chain(["stress.o".into()]));
    }

    fn take_sample(&self, entries: usize) {
        self.take_sample_for(self.host.os(), entries);
    }

    fn take_sample_for(&self, os: &str, entries: usize) {
        let (mut world, (name, kind, ..)) = (sample::world_of(spec_on(os, "native")), self.model());
        world.program.entries.truncate(entries);
        link_as(&world, &Options { kind, ..Options::default() }, self.path(name));
        self.link_stress();
    }

    fn program(&self) -> Command {
        let mut command = self.host.program(&self.path("main"));
        command.env("LD_LIBRARY_PATH", self.path("driver")).env("MODELC_EMULATOR_DEVICES", "2");
        command.env("TSAN_OPTIONS", "atexit_sleep_ms=0 halt_on_error=1");
        command
    }

    fn stress(&self, case: &Case, target: &str, tasks: &[&str]) {
        println!("{} for {target}", case.name);
        let (name, _, emit, _) = self.model();
        let options = modelc_compiler::Options::default().os(self.host.os()).target(target).emit(emit);
        let options = case.shapes.iter().fold(options, modelc_compiler::Options::shape);
        fs::write(self.path(name), modelc_compiler::compile(&case.model, &options).unwrap().bytes()).unwrap();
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

fn check_sample(host: Host<'static>, os: &str) {
    let rig = Rig::new(host, Sanitizer::None);
    rig.take_sample_for(os, 3);
    let statuses = output(rig.program().args(rig.model().3));
    assert!([" 0", " 1", " 2"].iter().all(|status| statuses.contains(status)), "{host:?}: {statuses}");
}

#[test]
fn guard_pages_threads_forks_shortages_and_a_small_stack_change_no_result() {
    [Host::This, Host::Musl, Host::Wine].into_iter().for_each(|host| check_sample(host, host.os()));
}

/// It asks only for functions that glibc has too, with the same types.
#[test]
fn androids_support_code_bears_the_same_on_linux() {
    check_sample(Host::This, "android");
}

fn run_a_million_times(host: Host<'static>) {
    let rig = Rig::new(host, Sanitizer::None);
    // The third entry is slow.
    rig.take_sample(2);
    println!("{}", output(rig.program().arg("million")));
}

#[test]
fn a_million_runs_leave_resident_memory_flat() {
    run_a_million_times(Host::This);
}

#[test]
#[ignore = "needs glibc 2.17"]
fn other_systems_bear_every_stress() {
    check_sample(Host::OldGlibc, "linux");
    for host in [Host::Musl, Host::OldGlibc, Host::Wine] {
        run_a_million_times(host);
        let rig = Rig::new(host, Sanitizer::None);
        cases(&[SMALL_CASES, LARGER_CASES].concat()).for_each(|case| rig.stress(&case, "native", rig.model().3));
    }
}

#[test]
fn unloading_gives_back_the_storage_for_messages() {
    let (folder, source) = (tempfile::tempdir().unwrap(), include_str!("unloading.c"));
    let link = |os, kind, name| {
        link_as(
            &sample::world_of(spec_on(os, "native")),
            &Options { kind, ..Options::default() },
            folder.path().join(name),
        )
    };
    link("windows", Kind::Shared, "model.dll");
    link("android", Kind::Object, "model.o");
    output(compiler(Host::This, folder.path()).args(["-shared", "model.o", "-o", "model.so"]));
    for host in [Host::Wine, Host::This] {
        assert_eq!(output(program(host, folder.path(), source, &[]).arg(format!("./{}", host.library()))), "ok\n");
    }
}

#[test]
fn loading_again_and_again_leaves_nothing_and_a_full_heap_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(link(&sample::world("native"), "modelc", folder.path(), "model"), folder.path().join("copy.so")).unwrap();
    assert_eq!(printed(Host::This, folder.path(), include_str!("loading.c"), &[]), "ok\n");
}

#[test]
#[ignore = "runs each of several models a million times"]
fn compiled_models_bear_every_stress() {
    let rig = Rig::new(Host::This, Sanitizer::None);
    cases(&LARGER_CASES).for_each(|case| rig.stress(&case, "native", &TASKS));
    cases(&SMALL_CASES).for_each(|case| rig.stress(&case, "native", &[&TASKS[..], &["million"]].concat()));
}

#[test]
#[ignore = "needs libclang-rt-22-dev"]
fn the_support_code_is_clean_under_the_address_sanitizer() {
    let (rig, tasks) = (Rig::new(Host::This, Sanitizer::Address), ["buffers", "threads", "forks", "shortages"]);
    rig.check_sanitized(&tasks, "overrun", "heap-buffer-overflow");
    cases(&SMALL_CASES).for_each(|case| rig.stress(&case, "cuda:sm_80", &tasks));
}

#[test]
#[ignore = "needs libclang-rt-22-dev"]
fn the_support_code_is_clean_under_the_thread_sanitizer() {
    Rig::new(Host::This, Sanitizer::Thread).check_sanitized(&["buffers", "threads", "shortages"], "race", "data race");
}

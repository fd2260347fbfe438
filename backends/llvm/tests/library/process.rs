//! How a library fits into its process: the cores that it counts, its unwind tables and its protection notes.

use std::fs;
use std::process::Command;

use harness::Host;
use modelc_llvm::{Kind, Options};

use crate::builder::{link, output, printed};
use crate::sample;

#[test]
fn control_groups_and_slow_cores_bound_the_default_threads() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        printed(Host::This, folder.path(), include_str!("cores.c"), &["-ffreestanding"]),
        "2 3 4 5 6 64 1 45 3 4 4 "
    );
}

#[test]
fn libraries_and_objects_keep_the_protection_of_branches_and_returns_on() {
    let folder = tempfile::tempdir().unwrap();
    for (target, note) in [("x86-64-v3", "x86 feature: IBT, SHSTK"), ("cortex-a53", "aarch64 feature: BTI, PAC, GCS")] {
        for kind in [Kind::Shared, Kind::Object] {
            let (path, options) = (folder.path().join("model"), Options { kind, ..Options::default() });
            modelc_llvm::link(&[sample::world(target)], &options, &path, &|_, _| ()).unwrap();
            let notes = output(Command::new("llvm-readelf-22").arg("--notes").arg(&path));
            assert!(notes.contains(note), "{target}, {kind:?}: {notes}");
            fs::remove_file(path).unwrap();
        }
    }
}

#[test]
fn a_crash_in_a_kernel_unwinds_to_the_caller() {
    let folder = tempfile::tempdir().unwrap();
    link(&sample::world("native"), "modelc", folder.path(), "model");
    let source = r#"
        #include "model.h"
        #include <execinfo.h>
        #include <signal.h>
        #include <sys/mman.h>
        #include <unistd.h>
        static void report(int signal) {
          void *frames[32];
          backtrace_symbols_fd(frames, backtrace(frames, 32), 1);
          _exit(0);
        }
        int main(void) {
          void *unreadable = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          modelc_tensor x = {unreadable, 32, (int64_t[]){2, 4}, 2, MODELC_F32}, inputs[] = {x, x}, sum = {0};
          modelc_session *session;
          signal(SIGSEGV, report);
          return modelc_create(&(modelc_options){sizeof(modelc_options), 1}, &session) + modelc_run(session, 0, inputs, &sum) + 1;
        }"#;
    let frames = printed(Host::This, folder.path(), source, &["./model.so", "-rdynamic"]);
    assert!(frames.contains("model.so") && frames.contains("(main+"), "{frames}");
}

//! The rules of a compiled library, as a C program sees them.

use std::fs;
use std::process::Command;

use coco::ErrorKind;
use coco::spec::Key;
use harness::Host;
use modelc_llvm::Options;
use object::elf::PF_R;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSection};

use crate::builder::{link, link_as, output, printed, program, spec_on};
use crate::sample;

fn check_rules(target: &str, host: Host) {
    let (folder, library) = (tempfile::tempdir().unwrap(), format!("./{}", host.library()));
    link_as(&sample::world_of(spec_on(host.os(), target)), &Options::default(), folder.path().join(&library));
    assert_eq!(printed(host, folder.path(), include_str!("interface.c"), &[&library, "-lm"]), "ok\n");
}

#[test]
fn a_c_program_finds_every_rule_kept() {
    check_rules("native", Host::This);
}

#[test]
fn a_c_program_finds_every_rule_kept_on_musl_and_windows() {
    check_rules("native", Host::Musl);
    check_rules("native", Host::Wine);
}

#[test]
#[ignore = "needs glibc 2.17"]
fn a_c_program_finds_every_rule_kept_on_an_old_glibc() {
    check_rules("native", Host::OldGlibc);
}

#[test]
#[ignore = "needs qemu-user and a C library for AArch64"]
fn a_c_program_finds_every_rule_kept_on_aarch64() {
    check_rules("cortex-a53", Host::AARCH64);
}

#[test]
fn a_library_exports_its_interface_needs_only_libc_and_ends_with_its_weights() {
    let folder = tempfile::tempdir().unwrap();
    for target in ["x86-64-v4", "cortex-a53"] {
        let bytes = fs::read(link(&sample::world(target), "modelc", folder.path(), target)).unwrap();
        let file = ElfFile64::<Endianness>::parse(&*bytes).unwrap();
        let mut exports: Vec<_> = file.exports().unwrap().iter().map(|export| export.name().to_vec()).collect();
        exports.sort();
        let names = ["create", "describe", "destroy", "error", "reset", "run"];
        assert_eq!(exports, names.map(|name| format!("modelc_{name}").into_bytes()));
        let versioned = file.imports().unwrap().into_iter().filter(|import| !import.library().is_empty());
        assert_eq!(versioned.count(), 0);
        let loads =
            file.elf_program_headers().iter().filter(|header| header.p_type(file.endian()) == object::elf::PT_LOAD);
        let last = loads.max_by_key(|header| header.p_vaddr(file.endian())).unwrap();
        assert_eq!(last.p_vaddr(file.endian()), file.section_by_name(".modelc.weights").unwrap().address());
        assert_eq!(last.p_flags(file.endian()), PF_R);
    }
    let needs = output(Command::new("ldd").arg(link(&sample::world("native"), "modelc", folder.path(), "native")));
    assert!(
        needs
            .lines()
            .all(|line| ["vdso", "libc.so.6", "libpthread.so.0", "ld-linux"].iter().any(|name| line.contains(name))),
        "{needs}"
    );
}

#[test]
fn the_same_world_gives_the_same_bytes() {
    let [first, second] = ["first", "second"].map(|stem| {
        let folder = tempfile::tempdir().unwrap();
        fs::read(link(&sample::world("native"), "modelc", folder.path(), stem)).unwrap()
    });
    assert!(first == second);
}

#[test]
fn two_prefixes_share_a_program() {
    let folder = tempfile::tempdir().unwrap();
    let mut world = sample::world("native");
    link(&world, "scheduler", folder.path(), "a");
    world.program.entries.truncate(2);
    link(&world, "support", folder.path(), "b");
    let source = r#"
        #include "a.h"
        #include "b.h"
        #include "a.h"
        #include <stdio.h>
        int main(void) {
          modelc_session *a, *b;
          if (scheduler_create(0, &a) || support_create(0, &b)) return 1;
          printf("%u %d ", scheduler_describe()->entry_count, SCHEDULER_ENTRY_COUNT);
          printf("%u %d", support_describe()->entry_count, SUPPORT_ENTRY_COUNT);
        }"#;
    assert_eq!(printed(Host::This, folder.path(), source, &["a.so", "b.so", "-Wl,-rpath,$ORIGIN"]), "3 3 2 2");
    output(Command::new("clang-22").current_dir(&folder).args(["-xc++", "-fsyntax-only", "-Wall", "-pedantic", "a.h"]));
}

#[test]
fn only_a_written_header_is_ours() {
    let header = modelc_llvm::header(&sample::world("native").program, None, "modelc", &[]);
    assert!(modelc_llvm::is_our_header(&header) && modelc_llvm::is_our_header(&header.replace('\n', "\r\n")));
    assert!(!modelc_llvm::is_our_header("") && !modelc_llvm::is_our_header(include_str!("../../support/modelc.h")));
}

#[test]
fn a_bad_prefix_or_path_is_an_error() {
    let (folder, world) = (tempfile::tempdir().unwrap(), sample::world("native"));
    let refusal = |prefix: &str, name| {
        let options = Options { prefix, ..Options::default() };
        modelc_llvm::link(std::slice::from_ref(&world), &options, &folder.path().join(name), &|_, _| ())
            .unwrap_err()
            .kind
    };
    for prefix in ["", "9lives", "a-b", "é", "pthread"] {
        assert_eq!(refusal(prefix, "model.so"), ErrorKind::Usage);
    }
    assert_eq!(refusal("modelc", "symbols/model.so"), ErrorKind::Machine);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

const REPORT_CREATION: &str = r#"
    #include "model.h"
    #include <stdio.h>
    int main(void) {
      modelc_session *session;
      printf("%d ", modelc_create(0, &session) == MODELC_UNSUPPORTED);
      puts(modelc_error(session));
    }"#;

#[test]
#[ignore = "needs qemu-user and a C library for AArch64"]
fn an_older_aarch64_processor_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut world = sample::world("cortex-a53");
    world.kernels[1].spec = coco::spec::Spec::default().with(Key::Features, "+neon,+dotprod").unwrap();
    link(&world, "modelc", folder.path(), "model");
    assert!(
        printed(Host::AARCH64, folder.path(), REPORT_CREATION, &["./model.so"])
            .starts_with("1 this machine lacks dotprod")
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs qemu-user"]
fn an_older_x86_processor_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (target, processor, feature) in [("x86-64-v3", "Nehalem", "avx"), ("x86-64-v2", "core2duo", "popcnt")] {
        link(&sample::world(target), "modelc", folder.path(), "model");
        program(Host::This, folder.path(), REPORT_CREATION, &["./model.so"]);
        let printed = output(Command::new("qemu-x86_64").current_dir(&folder).args(["-cpu", processor, "./main"]));
        assert!(printed.starts_with(&format!("1 this machine lacks {feature};")), "{printed}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_library_starts_only_on_a_processor_with_its_features() {
    let folder = tempfile::tempdir().unwrap();
    for (feature, present) in [
        ("avx2", is_x86_feature_detected!("avx2")),
        ("avxvnni", is_x86_feature_detected!("avxvnni")),
        ("avx512f", is_x86_feature_detected!("avx512f")),
        ("avx512fp16", is_x86_feature_detected!("avx512fp16")),
    ] {
        let mut world = sample::world("x86-64-v2");
        world.spec = world.spec.with(Key::Features, feature).unwrap();
        link(&world, "modelc", folder.path(), "model");
        let expected = if present { "0 \n".into() } else { format!("1 this machine lacks {feature};") };
        assert!(
            printed(Host::This, folder.path(), REPORT_CREATION, &["./model.so"]).starts_with(&expected),
            "{feature}"
        );
    }
}

//! One faulty kernel for each thing that a launch reports.

use modelc_gpu_emulator::FaultKind::{self, *};

use crate::harness::run;

#[track_caller]
fn check(kind: FaultKind, blocks: u32, threads: u32, body: &str) {
    let fault = run(blocks, threads, body).expect_err(body);
    assert_eq!(fault.kind, kind, "{fault}");
}

#[test]
fn a_fault_names_its_place() {
    let fault = run(3, 64, "mad.lo.s32 %r0, %b, 100, %t;\nsetp.eq.b32 %p0, %r0, 235;\n@%p0 trap;").unwrap_err();
    assert_eq!(fault.kind, Trap);
    assert_eq!(fault.to_string(), "kernel k, PTX line 12, block 2, thread 35: trap");
}

#[test]
fn out_of_bounds() {
    check(OutOfBounds, 1, 32, "st.global.b32 [%result+4], 0;");
    check(OutOfBounds, 1, 32, "ld.global.b32 %r0, [%mine+-4];");
    check(OutOfBounds, 1, 32, "ld.global.b32 %r0, [%mine+0x100000000];");
    check(OutOfBounds, 1, 3, "st.global.v4.b32 [%out], {0, 0, 0, 0};");
    check(OutOfBounds, 1, 256, "st.shared.b32 [%slot+4], 0;");
    check(OutOfBounds, 1, 2, ".local .b32 depot[2]; st.local.b32 [depot+8], 0;");
    check(OutOfBounds, 1, 1, "cp.async.cg.shared.global [tile], [%in], 16, 20;");
    check(OutOfBounds, 1, 1, "ld.param.b32 %r0, [output+8];");
    check(OutOfBounds, 1, 1, "mov.b64 %d0, 0; ld.b32 %r0, [%d0];");
}

#[test]
fn misaligned() {
    check(Misaligned, 1, 2, "ld.global.v2.b32 {%r0, %r1}, [%mine];");
    check(Misaligned, 1, 1, "st.shared.b32 [tile+2], 0;");
    check(Misaligned, 1, 1, "cp.async.cg.shared.global [tile], [%in+4], 16;");
}

#[test]
fn unwritten() {
    check(Unwritten, 1, 32, "ld.global.b32 %r0, [%result];");
    check(Unwritten, 1, 32, "st.shared.b16 [%slot], 0; bar.sync 0; ld.shared.b32 %r0, [%slot];");
    check(Unwritten, 2, 1, "setp.eq.b32 %p0, %b, 0; @%p0 st.shared.b32 [tile], 0; ld.shared.b32 %r0, [tile];");
}

#[test]
fn races_in_shared_memory() {
    let ready = "st.shared.b32 [%slot], %t; bar.sync 0; setp.eq.b32 %p0, %t, 0; setp.eq.b32 %p1, %t, 63;";
    for threads in [2, 64] {
        check(Race, 1, threads, "st.shared.b32 [%slot], %t; ld.shared.b32 %r0, [tile];");
        check(Race, 1, threads, "st.shared.b32 [tile], %t;");
        check(Race, 1, threads, &format!("{ready} ld.shared.b32 %r0, [tile]; @%p0 st.shared.b8 [tile+1], 5;"));
    }
    let (read, write) = ("ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [tile];", "st.shared.b32 [tile+8], 5;");
    check(Race, 1, 64, &format!("{ready} @%p0 {read} bar.warp.sync -1; @%p1 {write}"));
    check(Race, 1, 64, &format!("{ready} @%p0 {write} bar.warp.sync -1; @%p1 {read}"));
    check(Race, 1, 32, "st.shared.b32 [%slot], %t; shfl.sync.bfly.b32 %r0, %t, 1, 31, -1; ld.shared.b32 %r0, [tile];");
    let halves =
        "setp.lt.u32 %p0, %t, 16; selp.b32 %r1, 0xffff, 0xffff0000, %p0; st.shared.b32 [%slot], %t; bar.warp.sync %r1;";
    check(Race, 1, 32, &format!("{halves} ld.shared.b32 %r0, [tile];"));
    run(1, 32, &format!("{halves} @%p0 ld.shared.b32 %r0, [tile];")).unwrap();
}

#[test]
fn races_in_global_memory() {
    check(Race, 2, 1, "st.global.b32 [%out], %b;");
    check(Race, 2, 1, "ld.global.b32 %r0, [%in]; bar.sync 0; setp.eq.b32 %p0, %b, 1; @%p0 st.global.b32 [%in], 3;");
    check(Race, 1, 32, "ld.global.b32 %r0, [%mine+4]; st.global.b32 [%mine], %r0;");
}

#[test]
fn non_coherent_reads_of_written_bytes() {
    check(NonCoherent, 1, 1, "ld.global.nc.b32 %r0, [%mine]; st.global.b32 [%mine], 1;");
    check(NonCoherent, 1, 1, "st.global.b32 [%mine], 1; bar.sync 0; ld.global.nc.b32 %r0, [%mine];");
}

#[test]
fn copies_in_flight() {
    let copy = "cp.async.ca.shared.global [%slot], [%mine], 4;";
    check(Unwritten, 1, 32, &format!("{copy} cp.async.commit_group; bar.sync 0; ld.shared.b32 %r0, [%slot];"));
    check(Unwritten, 1, 32, &format!("{copy} cp.async.wait_group 0; ld.shared.b32 %r0, [%slot];"));
    let late = "cp.async.commit_group; bar.sync 0; cp.async.wait_group 0;";
    check(Race, 1, 32, &format!("{copy} {late} ld.shared.b32 %r0, [tile];"));
    check(Race, 1, 32, &format!("{copy} st.shared.b32 [%slot], 77;"));
    check(Race, 1, 32, &format!("st.shared.b32 [%slot], 1; bar.sync 0; ld.shared.b32 %r0, [tile]; {copy}"));
}

#[test]
fn divergent_barriers() {
    for few in [5, 32] {
        let split = format!("setp.lt.u32 %p0, %t, {few};");
        check(DivergentBarrier, 1, 64, &format!("{split} @%p0 bar.sync 0;"));
        check(DivergentBarrier, 1, 64, &format!("{split} @%p0 bar.sync 0; @!%p0 bar.sync 0;"));
    }
}

#[test]
fn missing_lanes() {
    check(MissingLanes, 1, 32, "setp.eq.b32 %p0, %t, 9; @%p0 exit; shfl.sync.bfly.b32 %r0, %t, 0, 31, -1;");
    check(MissingLanes, 1, 20, "shfl.sync.bfly.b32 %r0, %t, 16, 31, -1;");
    check(MissingLanes, 1, 32, "bar.warp.sync 0xffff;");
    check(MissingLanes, 1, 16, "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [tile];");
}

#[test]
fn endless_loops() {
    check(Timeout, 1, 1, "again: bra again;");
}

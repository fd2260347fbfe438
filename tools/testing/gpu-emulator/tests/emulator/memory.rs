//! Loads, stores and asynchronous copies that are correct, and so must run without a fault.

use modelc_gpu_emulator::FaultKind;

use crate::harness::{SM_90, check_threads, device, kernel, linear, run};

#[test]
fn vectors_and_narrow_elements() {
    let quad = "mad.wide.u32 %d0, %t, 16, %in; ld.global.nc.v4.b32 {%r1, _, %r2, %r3}, [%d0];";
    check_threads(40, &format!("{quad} mad.lo.s32 %r0, %r1, %r2, %r3;"), |t| 4 * t * (4 * t + 2) + 4 * t + 3);
    check_threads(256, "ld.global.s8 %r0, [%mine];", |t| t as i8 as u32);
    check_threads(256, "ld.global.s8 %d0, [%mine]; mov.b64 {_, %r0}, %d0;", |t| (t as i8 >> 7) as u32);
    let bytes = "cvt.u16.u32 %h0, %t; st.shared.v4.b8 [%slot], {1, %h0, 2, -1}; ld.shared.b32 %r0, [%slot];";
    check_threads(32, bytes, |t| 0xff02_0001 | t << 8);
}

#[test]
fn neighbouring_bytes_do_not_race() {
    let body = "mad.wide.u32 %d0, %t, 1, %out; cvt.u16.u32 %h0, %t; st.global.b8 [%d0], %h0; ld.global.b8 %r0, [%d0];";
    assert_eq!(run(1, 64, body).unwrap()[..2], [0x0302_0100, 0x0706_0504]);
}

#[test]
fn generic_addresses_reach_each_space() {
    let body = ".local .align 4 .b8 depot[8];
        mov.b64 %d0, depot; cvta.local.u64 %d0, %d0; cvt.u64.u32 %d1, %slot; cvta.shared.u64 %d1, %d1;
        setp.lt.u32 %p0, %t, 5; selp.b64 %d2, %d0, %d1, %p0; st.b32 [%d2], %t;
        @%p0 ld.local.b32 %r0, [depot]; @!%p0 ld.shared.b32 %r0, [%slot];";
    check_threads(40, body, |t| t);
}

#[test]
fn barriers_order_a_block() {
    let mirror = "mad.lo.s32 %r1, %t, -8, %slot; ld.shared.b32 %r0, [%r1+380];";
    let body = format!("st.shared.b32 [%slot], %t; bar.sync 0; {mirror} bar.sync 0; st.shared.b32 [%slot], 0;");
    check_threads(96, &body, |t| 95 - t);
    let global = "st.global.b32 [%mine], 7; bar.sync 0; ld.global.b32 %r0, [%in];";
    check_threads(96, global, |_| 7);
    check_threads(32, "st.shared.b32 [%slot], %t; bar.warp.sync -1; ld.shared.b32 %r0, [tile+12];", |_| 3);
}

#[test]
fn equal_stores_do_not_race() {
    assert_eq!(run(3, 64, "st.global.b32 [%out], 9; st.shared.b32 [tile], 9;").unwrap()[0], 9);
}

#[test]
fn asynchronous_copies_fill_with_zeros() {
    let body = "mov.b32 %r1, tile; mad.lo.s32 %r1, %t, 16, %r1; mad.wide.u32 %d0, %t, 16, %in;
        setp.gt.u32 %p0, %t, 8; selp.b32 %r4, 16, 0, %p0; cp.async.cg.shared.global [%r1], [%d0], 16, %r4;
        cp.async.commit_group;
        cp.async.ca.shared.global [%slot+512], [%mine], 4; cp.async.commit_group;
        cp.async.wait_group 1; ld.shared.b32 %r2, [%r1+8]; cp.async.wait_group 0; ld.shared.b32 %r3, [%slot+512];
        griddepcontrol.wait; mad.lo.s32 %r0, %r2, 256, %r3;";
    check_threads(17, body, |t| if t > 8 { (4 * t + 2) * 256 + t } else { t });
}

#[test]
fn copies_keep_bytes_unwritten() {
    let mut device = device();
    let module = device.load(&kernel(SM_90, "ld.global.b32 %r0, [%mine];")).unwrap();
    let (from, to) = (device.allocate(8).unwrap(), device.upload(&[0; 8]).unwrap());
    device.write(from, &[1; 7]).unwrap();
    device.copy(to, from, 8).unwrap();
    assert_eq!(device.read(to, 8).unwrap(), [1, 1, 1, 1, 1, 1, 1, 0xff]);
    let mut launch = |threads| device.launch(&module, "k", linear(1, threads), &[&to.to_le_bytes(), &[0; 8]]);
    launch(1).unwrap();
    assert_eq!(launch(2).unwrap_err().kind, FaultKind::Unwritten);
}

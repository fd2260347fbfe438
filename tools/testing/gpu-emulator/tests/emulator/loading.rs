//! Modules and launches that are refused before anything runs.

use modelc_gpu_emulator::{Config, Device, Fault, FaultKind, Launch};

use crate::harness::{SM_90, device, kernel};

fn header(version: &str, architecture: u32) -> String {
    format!(".version {version}\n.target sm_{architecture}\n.address_size 64\n")
}

#[track_caller]
fn refuses(text: &str, why: &str) {
    let fault = device().load(text).err().expect(why);
    assert_eq!(fault.kind, FaultKind::InvalidPtx);
    assert!(fault.message.contains(why), "{fault}");
}

#[test]
fn what_is_not_understood() {
    for (body, why) in [
        ("sad.u32 %r0, %r1, %r2, %r3;", "PTX line 10: `sad.u32` in k: unknown instruction"),
        ("add.rz.f32 %r0, %r1, %r2;", "unknown modifier `.rz`"),
        ("st.global.b16 [%d0], %r0;", "stores part of a wider register"),
        ("add.s32 %r0, %r1;", "too few operands"),
        ("add.s32 %r0, %r1, %r2, %r3;", "too many operands"),
        ("add.s32 %r16, %r1, %r2;", "`%r16` is not a register"),
        ("{ .reg .b32 inner; } mov.b32 %r0, inner;", "`inner` is not declared"),
        ("bra nowhere;", "no label"),
        ("ld.global.b32 %r0, [tile];", "another state space"),
    ] {
        refuses(&kernel(SM_90, body), why);
    }
    refuses(&format!("{SM_90}.entry k(.param .align 8 .b8 all[4097]) {{ ret; }}"), "bytes of parameters");
}

#[test]
fn every_truncation_is_an_error() {
    let text = kernel(SM_90, "/* a */ .pragma \"nounroll\"; @!%p0 st.shared.v2.b32 [tile+8], {%r0, 0f3F800000};");
    for end in text.find(".entry").unwrap() + 1..text.len() - 2 {
        refuses(&text[..end], "PTX line");
    }
}

#[test]
fn what_is_too_new() {
    refuses(&kernel(&header("7.0", 75), "cp.async.commit_group;"), "needs target sm_80");
    refuses(&kernel(&header("6.5", 75), "max.NaN.f32 %r0, %r1, %r2;"), "needs target sm_80");
    refuses(&kernel(&header("7.0", 80), "szext.clamp.s32 %r0, %r1, 8;"), "needs PTX 7.6");
    refuses(&kernel(&header("7.8", 80), "griddepcontrol.wait;"), "needs target sm_90");
    refuses(&header("6.5", 80), "sm_80 needs PTX 7.0");
    let load = |config| Device::new(config).load(SM_90).err().map(|fault| fault.kind);
    let hopper = Config::default();
    assert_eq!(load(Config { capability: 80, ..hopper }), Some(FaultKind::InvalidPtx));
    assert_eq!(load(Config { driver: 11070, ..hopper }), Some(FaultKind::UnsupportedVersion));
    assert_eq!(load(Config { driver: 11080, ..hopper }), None);
}

fn launch(capability: u32, directive: &str, allowed: Option<usize>, launch: Launch) -> Result<(), Fault> {
    let mut device = Device::new(Config { capability, ..Config::default() });
    let mut module = device.load(&format!(
        "{} .extern .shared .align 16 .b8 rest[]; .entry k() {directive} {{
        st.shared.b8 [rest+{}], 0; }}",
        header("6.5", 75),
        launch.shared_bytes - 1
    ))?;
    allowed.map_or(Ok(()), |bytes| module.allow_shared_bytes("k", bytes))?;
    device.launch(&module, "k", launch, &[])
}

#[test]
fn launches_past_the_limits() {
    let fits =
        |directive, blocks, threads| launch(80, directive, None, Launch { blocks, threads, shared_bytes: 1 }).is_ok();
    assert!(fits("", 1, 1024) && !fits("", 1, 1025) && !fits("", 1, 0));
    assert!(!fits("", 0, 1) && !fits("", 1 << 31, 1));
    assert!(fits(".reqntid 32 .minnctapersm 1", 1, 32) && !fits(".reqntid 32", 1, 16));

    let shared = |bytes: usize| Launch { blocks: 1, threads: 1, shared_bytes: bytes as u32 };
    assert!(launch(80, "", None, shared(48 << 10)).is_ok() && launch(80, "", None, shared((48 << 10) + 1)).is_err());
    for (capability, kilobytes) in [(75, 64), (80, 163), (90, 227)] {
        let most = kilobytes << 10;
        launch(capability, "", Some(most), shared(most)).unwrap();
        assert_eq!(launch(capability, "", Some(most + 1), shared(1)).unwrap_err().kind, FaultKind::InvalidValue);
    }
}

#[test]
fn memory_runs_out_and_comes_back() {
    let mut device = Device::new(Config { memory: 1000, ..Config::default() });
    let address = device.allocate(600).unwrap();
    assert_eq!(device.allocate(600).unwrap_err().kind, FaultKind::OutOfMemory);
    device.free(address).unwrap();
    assert_ne!(device.allocate(600).unwrap(), address);
    assert_eq!(device.read(address, 1).unwrap_err().kind, FaultKind::InvalidValue);
}

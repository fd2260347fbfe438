//! What LLVM's NVPTX target really emits, for each architecture that modelc compiles for.

use std::io::Write;
use std::process::{Command, Stdio};

use half::f16;

use crate::harness::{INTEGERS, map_triples};

/// Compiles IR that computes the `i64` `%r` from the `i64`s `%a`, `%b` and `%c`.
fn compile(body: &str, architecture: u32, version: u32) -> String {
    let threads = INTEGERS.len().pow(2);
    let ir = format!(
        "define ptx_kernel void @k(ptr addrspace(1) noalias readonly %in, ptr %out) {{
        %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
        %first = mul i32 %block, {threads}
        %i = add i32 %first, %t
        %from = getelementptr [3 x i64], ptr addrspace(1) %in, i32 %i
        %all = load [3 x i64], ptr addrspace(1) %from
        %a = extractvalue [3 x i64] %all, 0
        %b = extractvalue [3 x i64] %all, 1
        %c = extractvalue [3 x i64] %all, 2
        {body}
        %to = getelementptr i64, ptr %out, i32 %i
        store i64 %r, ptr %to
        ret void }}"
    );
    let mut llc = Command::new("llc-22")
        .args(["-mtriple=nvptx64-nvidia-cuda", "-nvptx-short-ptr"])
        .args([format!("-mcpu=sm_{architecture}"), format!("-mattr=+ptx{version}")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("llc-22 runs");
    llc.stdin.take().unwrap().write_all(ir.as_bytes()).unwrap();
    let output = llc.wait_with_output().unwrap();
    assert!(output.status.success(), "{body}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn check(body: &str, expected: impl Fn(u64, u64, u64) -> u64) {
    for (architecture, version) in [(75, 65), (80, 70), (90, 78)] {
        for ([a, b, c], result) in map_triples(&compile(body, architecture, version), INTEGERS) {
            assert_eq!(result, expected(a, b, c), "sm_{architecture}, {a:#x}, {b:#x}, {c:#x}: {body}");
        }
    }
}

#[test]
fn byte_vectors() {
    let body = "%x = bitcast i64 %a to <8 x i8>  %y = bitcast i64 %b to <8 x i8>  %p = mul <8 x i8> %x, %y
        %m = call <8 x i8> @llvm.smax(<8 x i8> %p, <8 x i8> %y)  %s = ashr <8 x i8> %m, splat (i8 1)
        %r = bitcast <8 x i8> %s to i64";
    check(body, |a, b, _| {
        let [x, y] = [a, b].map(|word| word.to_le_bytes().map(u8::cast_signed));
        u64::from_le_bytes(std::array::from_fn(|i| (x[i].wrapping_mul(y[i]).max(y[i]) >> 1) as u8))
    });
}

#[test]
fn wide_integers() {
    let body = "%x = zext i64 %a to i128  %y = zext i64 %b to i128  %z = sext i64 %c to i128  %p = mul i128 %x, %y
        %s = add i128 %p, %z  %d = urem i128 %s, 1000000007000000009  %r = trunc i128 %d to i64";
    let product = |a: u64, b: u64| u128::from(a) * u128::from(b);
    check(body, |a, b, c| (product(a, b).wrapping_add_signed((c as i64).into()) % 1_000_000_007_000_000_009) as u64);
}

#[test]
fn narrow_floats() {
    let body = "%x = bitcast i64 %a to <4 x half>  %y = bitcast i64 %b to <4 x half>  %s = fadd <4 x half> %x, %y
        %m = call <4 x half> @llvm.maximum(<4 x half> %s, <4 x half> splat (half -2.0))
        %w = fpext <4 x half> %m to <4 x float>  %f = call <4 x float> @llvm.floor(<4 x float> %w)
        %q = call <4 x i16> @llvm.fptosi.sat(<4 x float> %f)  %r = bitcast <4 x i16> %q to i64";
    check(body, |a, b, _| {
        let sum = |shift: u32| f32::from(f16::from_bits((a >> shift) as u16) + f16::from_bits((b >> shift) as u16));
        let lane = |shift: u32| sum(shift).clamp(-2.0, f32::MAX).floor() as i16;
        [0, 16, 32, 48].map(|shift| u64::from(lane(shift) as u16) << shift).iter().sum()
    });
}

#[test]
fn a_vector_indexed_through_local_memory() {
    let body = "%x = bitcast i64 %a to <4 x i16>  %j = and i64 %b, 3  %y = insertelement <4 x i16> %x, i16 7, i64 %j
        %r = bitcast <4 x i16> %y to i64";
    check(body, |a, b, _| a & !(0xffff << (b % 4 * 16)) | 7 << (b % 4 * 16));
}

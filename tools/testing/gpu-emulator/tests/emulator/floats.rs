//! Floating-point instructions and conversions, against Rust's arithmetic and the `half` crate's.

use half::f16;

use crate::harness::{INTEGERS, check, evaluate};

const NUMBERS: [f32; 14] =
    [0.0, -0.0, 1.0, -2.5, 0.3, 3.5, 1e-40, -4e-8, 1.000_488_3, 65_520.0, -3e9, f32::MAX, f32::INFINITY, f32::NAN];

fn singles() -> [u64; 14] {
    NUMBERS.map(|number| number.to_bits().into())
}

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// Compares through `number`, so that any NaN equals any other but the zeros differ.
#[track_caller]
fn compare(instructions: &str, values: &[u64], number: fn(u64) -> f64, expected: impl Fn([u64; 3]) -> f64) {
    for (sources, result) in evaluate(instructions, values) {
        let [result, expected] = [number(result), expected(sources)].map(|value| format!("{value:?}"));
        assert_eq!(result, expected, "{instructions} on {sources:x?}");
    }
}

#[track_caller]
fn floats(instructions: &str, expected: impl Fn(f32, f32, f32) -> f32) {
    compare(
        instructions,
        &singles(),
        |r| single(r).into(),
        |[a, b, c]| expected(single(a), single(b), single(c)).into(),
    );
}

#[test]
fn single_arithmetic() {
    floats("add.rn.f32 %r0, %r1, 0f3FC00000", |a, _, _| a + 1.5);
    floats("mul.f32 %r4, %r1, %r2; sub.f32 %r0, %r4, %r3", |a, b, c| a * b - c);
    floats("fma.rn.f32 %r0, %r1, %r2, %r3", f32::mul_add);
    floats("div.rn.f32 %r0, %r1, %r2", |a, b, _| a / b);
    floats("sqrt.rn.f32 %r0, %r1", |a, _, _| a.sqrt());
    floats("copysign.f32 %r0, %r1, %r2", |a, b, _| b.copysign(a));
    floats("rcp.rn.f32 %r0, %r1", |a, _, _| 1.0 / a);
    floats("ex2.approx.f32 %r0, %r1", |a, _, _| f64::from(a).exp2() as f32);
}

#[test]
fn extremes() {
    let numbers = |a: f32, b: f32| [a, b].into_iter().filter(|x| !x.is_nan());
    floats("min.f32 %r0, %r1, %r2", |a, b, _| numbers(a, b).min_by(f32::total_cmp).unwrap_or(f32::NAN));
    floats("max.NaN.f32 %r0, %r1, %r2", |a, b, _| match numbers(a, b).count() {
        2 => std::cmp::max_by(a, b, f32::total_cmp),
        _ => f32::NAN,
    });
}

#[test]
fn double_and_half_arithmetic() {
    let doubles = NUMBERS.map(|number| (f64::from(number) * 1.1).to_bits());
    compare("fma.rn.f64 %d0, %d1, %d2, %d3", &doubles, f64::from_bits, |sources| {
        let [a, b, c] = sources.map(f64::from_bits);
        a.mul_add(b, c)
    });
    let pairs = NUMBERS.map(|number| u64::from(f16::from_f32(number).to_bits()) << 16 | 0x3c00);
    let upper = |bits: u64| f16::from_bits((bits >> 16) as u16);
    let number: fn(u64) -> f64 = |bits| f16::from_bits((bits >> 16) as u16).into();
    compare("mul.rn.f16x2 %r0, %r1, %r2", &pairs, number, |[a, b, _]| (upper(a) * upper(b)).into());
    check("setp.ltu.f16x2 %p1|%p0, %r1, %r2", &pairs, |a, b, _| {
        upper(a).partial_cmp(&upper(b)).is_none_or(|o| o.is_lt()).into()
    });
    // 3 * 1025 lies halfway between two values, so the tiny addend decides.
    check("mov.b16 %h4, 0x4200; mov.b16 %h5, 0x6401; fma.rn.f16 %h0, %h4, %h5, %h1", &[0x8001], |_, _, _| 0x6a01);
}

#[test]
fn comparisons() {
    let truths = |instruction, expected: fn(f32, f32) -> bool| {
        check(instruction, &singles(), |a, b, _| expected(single(a), single(b)).into());
    };
    truths("setp.le.f32 %p0, %r1, %r2", |a, b| a <= b);
    truths("setp.ne.f32 %p0, %r1, %r2", |a, b| a != b && !a.is_nan() && !b.is_nan());
    truths("setp.neu.f32 %p0, %r1, %r2", |a, b| a != b);
    truths("setp.nan.f32 %p0, %r1, %r2", |a, b| a.is_nan() || b.is_nan());
}

#[test]
fn conversions_between_floats() {
    floats("cvt.rn.f16.f32 %h4, %r1; cvt.f32.f16 %r0, %h4", |a, _, _| f16::from_f32(a).into());
    floats("cvt.rn.f16x2.f32 %r4, %r1, %r2; mov.b32 {_, %h4}, %r4; cvt.f32.f16 %r0, %h4", |a, _, _| {
        f16::from_f32(a).into()
    });
    floats("cvt.rni.f32.f32 %r0, %r1", |a, _, _| a.round_ties_even());
    floats("cvt.rpi.f32.f32 %r0, %r1", |a, _, _| a.ceil());

    let doubles = NUMBERS.map(|number| (f64::from(number) * 1.1).to_bits());
    compare("cvt.rn.f32.f64 %r0, %d1", &doubles, |r| single(r).into(), |[a, ..]| (f64::from_bits(a) as f32).into());
}

#[test]
fn conversions_with_integers() {
    check("cvt.rzi.s32.f32 %r0, %r1", &singles(), |a, _, _| (single(a) as i32 as u32).into());
    check("cvt.rni.s8.f32 %h0, %r1", &singles(), |a, _, _| (single(a).round_ties_even() as i8 as u16).into());
    check(
        "cvt.rmi.u64.f32 %d0, %r1",
        &singles(),
        |a, _, _| if single(a).is_nan() { 1 << 63 } else { single(a) as u64 },
    );
    check("cvt.rn.f32.s64 %r0, %d1", INTEGERS, |a, _, _| (a as i64 as f32).to_bits().into());
    check("cvt.rn.f64.u64 %d0, %d1", INTEGERS, |a, _, _| (a as f64).to_bits());
    check("cvt.rn.f32.u16 %r0, %h1", INTEGERS, |a, _, _| f32::from(a as u16).to_bits().into());
}

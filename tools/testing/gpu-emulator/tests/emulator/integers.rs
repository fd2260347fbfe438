//! Integer and bit instructions, on every triple of edge values.

use crate::harness::{INTEGERS, check};

#[track_caller]
fn words(instructions: &str, expected: impl Fn(u32, u32, u32) -> u32) {
    check(instructions, INTEGERS, |a, b, c| expected(a as u32, b as u32, c as u32).into());
}

#[track_caller]
fn signed(instructions: &str, expected: impl Fn(i32, i32, i32) -> i32) {
    words(instructions, |a, b, c| expected(a as i32, b as i32, c as i32) as u32);
}

#[test]
fn arithmetic() {
    check("sub.s64 %d0, %d1, %d2", INTEGERS, |a, b, _| a.wrapping_sub(b));
    check("add.s16 %h0, %h1, -3", INTEGERS, |a, _, _| (a as u16).wrapping_sub(3).into());
    check("min.s16 %h0, %h1, %h2", INTEGERS, |a, b, _| ((a as i16).min(b as i16) as u16).into());
    check("max.u64 %d0, %d1, %d2", INTEGERS, |a, b, _| a.max(b));
    signed("abs.s32 %r4, %r1; neg.s32 %r0, %r4", |a, _, _| a.wrapping_abs().wrapping_neg());
}

#[test]
fn division() {
    signed("div.s32 %r0, %r1, %r2", |a, b, _| if b == 0 { -1 } else { a.wrapping_div(b) });
    signed("rem.s32 %r0, %r1, %r2", |a, b, _| if b == 0 { -1 } else { a.wrapping_rem(b) });
    words("div.u32 %r0, %r1, %r2", |a, b, _| a.checked_div(b).unwrap_or(u32::MAX));
    check("rem.u64 %d0, %d1, %d2", INTEGERS, |a, b, _| a.checked_rem(b).unwrap_or(u64::MAX));
}

#[test]
fn products() {
    let wide = |value: u64| i64::from(value as i32);
    words("mad.lo.s32 %r0, %r1, %r2, %r3", |a, b, c| a.wrapping_mul(b).wrapping_add(c));
    signed("mul.hi.s32 %r0, %r1, %r2", |a, b, _| ((i64::from(a) * i64::from(b)) >> 32) as i32);
    signed("mul.wide.s16 %r0, %h1, %h2", |a, b, _| i32::from(a as i16) * i32::from(b as i16));
    check("mad.wide.s32 %d0, %r1, %r2, %d3", INTEGERS, |a, b, c| c.wrapping_add_signed(wide(a) * wide(b)));
    check("mul.hi.u64 %d0, %d1, %d2", INTEGERS, |a, b, _| ((u128::from(a) * u128::from(b)) >> 64) as u64);
    check("mul.hi.s64 %d0, %d1, %d2", INTEGERS, |a, b, _| ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64);
}

#[test]
fn carries() {
    let carry = |a: u64, b: u64| u64::from(a.checked_add(b).is_none());
    check("add.cc.s64 %d4, %d1, %d2; addc.s64 %d0, %d3, 0", INTEGERS, |a, b, c| c.wrapping_add(carry(a, b)));
    check("sub.cc.s64 %d4, %d1, %d2; subc.cc.s64 %d0, %d3, 0", INTEGERS, |a, b, c| c.wrapping_sub((a < b).into()));
}

#[test]
fn dot_products() {
    for (a_type, b_type) in [("s32", "s32"), ("s32", "u32"), ("u32", "s32"), ("u32", "u32")] {
        let bytes = |word: i32, of| word.to_le_bytes().map(|x| if of == "s32" { i32::from(x as i8) } else { x.into() });
        signed(&format!("dp4a.{a_type}.{b_type} %r0, %r1, %r2, %r3"), |a, b, c| {
            c.wrapping_add(bytes(a, a_type).iter().zip(bytes(b, b_type)).map(|(x, y)| x * y).sum())
        });
    }
}

#[test]
fn logic_and_shifts() {
    check("not.b64 %d4, %d1; xor.b64 %d0, %d4, %d2", INTEGERS, |a, b, _| !a ^ b);
    words("shl.b32 %r0, %r1, %r2", |a, b, _| a.checked_shl(b).unwrap_or(0));
    check("shr.s16 %h0, %h1, %r2", INTEGERS, |a, b, _| ((a as i16 >> (b as u32).min(15)) as u16).into());
    check("shr.u64 %d0, %d1, %r2", INTEGERS, |a, b, _| a.checked_shr(b as u32).unwrap_or(0));
    words("shf.l.wrap.b32 %r0, %r1, %r1, %r2", |a, b, _| a.rotate_left(b));
    words("shf.r.clamp.b32 %r0, %r1, %r2, %r3", |a, b, c| ((u64::from(b) << 32 | u64::from(a)) >> c.min(32)) as u32);
}

#[test]
fn counts_and_fields() {
    words("clz.b32 %r0, %r1", |a, _, _| a.leading_zeros());
    words("brev.b32 %r0, %r1", |a, _, _| a.reverse_bits());
    check("popc.b64 %r0, %d1", INTEGERS, |a, _, _| a.count_ones().into());
    signed("bfe.s32 %r0, %r1, 8, 8", |a, _, _| ((a >> 8) as i8).into());
    signed("bfe.s32 %r0, %r1, 28, 8", |a, _, _| a >> 28);
    signed("szext.clamp.s32 %r0, %r1, 8", |a, _, _| (a as i8).into());
    words("bfi.b32 %r0, %r1, %r2, 4, 8", |a, b, _| b & !0xff0 | (a & 0xff) << 4);
    words("prmt.b32 %r0, %r1, %r2, 0x0123U", |a, _, _| a.swap_bytes());
    signed("prmt.b32 %r0, %r1, %r2, 0xddd5U", |_, b, _| ((b >> 8) as i8).into());
}

#[test]
fn comparisons_and_moves() {
    check("setp.lt.s16 %p0, %h1, %h2", INTEGERS, |a, b, _| ((a as i16) < b as i16).into());
    check("setp.hs.u64 %p1, %d1, %d2; selp.b64 %d0, %d1, %d3, %p1", INTEGERS, |a, b, c| if a >= b { a } else { c });
    words("{ .reg .b16 tmp; mov.b32 {tmp, %h4}, %r1; mov.b32 %r0, {%h4, tmp}; } mov.b16 %h0, 0", |a, _, _| {
        a.rotate_left(16)
    });
    check("mov.b64 {_, %r4}, %d1; mov.b64 %d0, {%r4, %r2}", INTEGERS, |a, b, _| b << 32 | a >> 32);
    check("cvt.s64.s8 %d0, %d1", INTEGERS, |a, _, _| a as i8 as u64);
}

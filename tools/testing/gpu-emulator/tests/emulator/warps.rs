//! Divergence, and the operations that lanes do together.

use half::f16;

use crate::harness::{SM_90, check_threads, kernel, linear, run_module};

#[test]
fn lanes_loop_and_branch_apart() {
    let triangle = "mov.b32 %r0, 0; mov.b32 %r1, %t;
        again: add.s32 %r0, %r0, %r1; add.s32 %r1, %r1, -1; setp.gt.s32 %p0, %r1, 0; @%p0 bra again;";
    check_threads(70, triangle, |t| t * (t + 1) / 2);
    let table = "rem.u32 %r1, %t, 3; mov.b32 %r0, 0; cases: .branchtargets two, none, one; brx.idx %r1, cases;
        two: add.s32 %r0, %r0, 1; one: add.s32 %r0, %r0, 1; none:";
    check_threads(33, table, |t| [2, 0, 1][t as usize % 3]);
}

#[test]
fn lanes_wait_for_those_that_come_from_later_code() {
    let body = "mov.b32 %r1, %t; setp.lt.u32 %p0, %t, 7; @%p0 bra cold;
        join: shfl.sync.bfly.b32 %r0, %r1, 31, 31, -1; bar.sync 0; bra done;
        cold: mov.b32 %r1, 100; bra join; done:";
    check_threads(32, body, |t| if t ^ 31 < 7 { 100 } else { t ^ 31 });
}

#[test]
fn shuffles() {
    check_threads(64, "shfl.sync.bfly.b32 %r0, %t, 3, 31, -1;", |t| t ^ 3);
}

#[test]
fn matrices_load_by_rows() {
    // Lane i names the row at 16 * (31 - i).
    let body = "st.shared.b32 [%slot], %t; bar.sync 0; and.b32 %r1, %t, 31; mov.b32 %r2, tile;
        mad.lo.s32 %r1, %r1, -16, %r2; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r3, %r4, %r0, %r5}, [%r1+496];";
    check_threads(128, body, |t| 4 * (31 - (16 + t % 32 / 4)) + t % 4);
}

/// Multiplies row-major A by column-major B. Each lane loads its fragments as the figures of the PTX manual place them.
fn check_product(shape: [usize; 2], types: &str, encode: fn(i32) -> Vec<u8>, sum: fn(i32) -> u32, b_least: i32) {
    let [m, k] = shape;
    let a = |row: usize, i: usize| ((row * 7 + i * 3) % 23) as i32 - 11;
    let b = |column: usize, i: usize| ((column * 5 + i * i) % 19) as i32 + b_least;
    let values = (0..m * k).map(|at| a(at / k, at % k)).chain((0..8 * k).map(|at| b(at / k, at % k)));
    let input: Vec<_> =
        values.flat_map(encode).collect::<Vec<_>>().as_chunks().0.iter().map(|&w| u32::from_le_bytes(w)).collect();

    let pitch = k * encode(0).len();
    let mut body = format!("shr.u32 %r14, %t, 2; and.b32 %r15, %t, 3; mad.wide.u32 %d0, %r14, {pitch}, %in;");
    body += "mad.wide.u32 %d0, %r15, 4, %d0; mad.wide.u32 %d1, %t, 8, %out;";
    let mut fragments = |first: usize, rows: &[usize]| {
        let offsets = (0..pitch).step_by(16).flat_map(|byte| rows.iter().map(move |row| row * pitch + byte));
        let names = offsets.zip(first..).map(|(offset, register)| {
            body += &format!("ld.global.b32 %r{register}, [%d0+{offset}];");
            format!("%r{register}")
        });
        names.collect::<Vec<_>>().join(", ")
    };
    let (a_list, b_list) = (fragments(0, &[0, 8][..m / 8]), fragments(4, &[m]));
    let (c, d) = (vec!["%r6"; m / 4].join(", "), ["%r8", "%r9", "%r10", "%r11"][..m / 4].join(", "));
    body += &format!(
        "mov.b32 %r6, {}; mma.sync.aligned.m{m}n8k{k}.row.col.{types} {{{d}}}, {{{a_list}}}, {{{b_list}}}, {{{c}}};
        st.global.v2.b32 [%d1], {{%r8, %r9}}; st.global.v2.b32 [%d1+256], {{%r10, %r11}};",
        sum(1000)
    );
    let expected = (0..m * 8).map(|at| sum(1000 + (0..k).map(|i| a(at / 8, i) * b(at % 8, i)).sum::<i32>()));
    let results = run_module(&kernel(SM_90, &body), linear(1, 32), &input, 128).unwrap();
    assert_eq!(results[..m * 8], Vec::from_iter(expected), "{types}");
}

#[test]
fn matrix_products() {
    let float = |value: i32| (value as f32).to_bits();
    // The low bits would change the sums if they were not dropped.
    let noisy = |value: i32| ((value as f32).to_bits() | 0x1fff).to_le_bytes().to_vec();
    let half = |value: i32| f16::from_f32(value as f32).to_le_bytes().to_vec();
    let byte = |value: i32| vec![value as u8];
    check_product([16, 8], "f32.tf32.tf32.f32", noisy, float, -9);
    check_product([16, 8], "f32.f16.f16.f32", half, float, -9);
    check_product([16, 16], "f32.f16.f16.f32", half, float, -9);
    check_product([8, 16], "s32.s8.s8.s32", byte, i32::cast_unsigned, -9);
    check_product([16, 32], "s32.s8.u8.s32", byte, i32::cast_unsigned, 200);
}

//! The passes that save memory and floats.

use expect_test::expect;

use crate::check_for;

const NO_FPU: &str = r#""modelc.triple" = "thumb-unknown-none-eabi""#;

#[test]
fn a_branch_is_finished_before_the_next_starts() {
    check_for(
        r#""modelc.arena_bytes" = 0"#,
        "order-layers",
        "input x: f32[64]
         output y: f32[]
         temp a: f32[64]
         temp b: f32[64]
         temp c: f32[]
         temp d: f32[]
         eval a = exp(x)
         eval b = sin(x)
         eval c reduce [64] { acc0 = 0.0; acc0 <- acc0 + a[i0]; yield acc0 }
         eval d reduce [64] { acc0 = 0.0; acc0 <- acc0 + b[i0]; yield acc0 }
         eval y = c + d",
        expect![[r#"
            func "f" dl_spec<"modelc.arena_bytes" = 0> {
              input b0: f32[64] "x"
              output b1: f32[] "y"
              temp b2: f32[64]
              temp b3: f32[64]
              temp b4: f32[]
              temp b5: f32[]
              eval b2[i0] = exp(b0[i0])
              eval b4[] reduce [64] {
                acc0 = 0.0
                acc0 <- acc0 + b2[i0]
                yield acc0
              }
              eval b3[i0] = sin(b0[i0])
              eval b5[] reduce [64] {
                acc0 = 0.0
                acc0 <- acc0 + b3[i0]
                yield acc0
              }
              eval b1[] = b4[] + b5[]
            }
        "#]],
    );
}

#[test]
fn a_function_of_a_byte_is_a_table_and_a_rounded_sum_is_in_fixed_point() {
    check_for(
        NO_FPU,
        "scale-in-integers",
        "input x: i8[300]
         input z: i8[300]
         output one: i8[300]
         output two: i8[300]
         eval one = cast.i8(sqrt(abs(cast.f32(x))) * 9.0)
         eval two = cast.i8(round(cast.f64(x) * 0.5:f64 + cast.f64(z) * 0.75:f64))",
        expect![[r#"
            func "f" dl_spec<"modelc.triple" = "thumb-unknown-none-eabi"> {
              input b0: i8[300] "x"
              input b1: i8[300] "z"
              output b2: i8[300] "one"
              output b3: i8[300] "two"
              const b4: i8[256]
              eval b2[i0] = b4[l0 with cast.i64(cast.u8(b0[i0] - -128:i8)) in 256]
              eval b3[i0] {
                %0 = min(max(cast.i64(b0[i0]), -128), 127) * 4503599627370496 + min(max(cast.i64(b1[i0]), -128), 127) * 6755399441055744 + 512
                yield cast.i8(min(max(shr(shr(%0, 10) + and(shr(%0, 53), 1) + 4398046511103, 43), -128), 127))
              }
            }
        "#]],
    );
}

#[test]
fn floats_stay_where_fixed_point_would_round_otherwise() {
    check_for(
        NO_FPU,
        "scale-in-integers",
        "input x: i16[300]
         output down: i8[300]
         eval down = cast.i8(cast.f64(x) * 0.3:f64)",
        expect![[r#"
            func "f" dl_spec<"modelc.triple" = "thumb-unknown-none-eabi"> {
              input b0: i16[300] "x"
              output b1: i8[300] "down"
              eval b1[i0] = cast.i8(cast.f64(b0[i0]) * 0.3:f64)
            }
        "#]],
    );
}

//! Fusing Evals, absorbing constants and forming Groups.

use expect_test::expect;

use crate::check;

#[test]
fn padding_and_a_diamond_join_the_reduction() {
    check(
        "fuse",
        "input x: f32[6]
         const w: f32[3]
         output y: f32[6]
         temp padded: f32[8]
         temp sum: f32[6]
         temp gate: f32[6]
         eval padded = x[i0 - 1 if i0 - 1 in 6 else 0.0]
         eval sum reduce [3] { acc0 = 0.0; acc0 <- acc0 + padded[i0 + i1] * w[i1]; yield acc0 }
         eval gate = tanh(sum)
         eval y = sum * gate + x",
        expect![[r#"
            func "f" {
              input b0: f32[6] "x"
              output b2: f32[6] "y"
              const b1: f32[3] = [0.125, -0.125, 0.0]
              eval b2[i0] reduce [3] {
                acc0 = 0.0
                acc0 <- acc0 + b0[i0 + i1 - 1 if i0 + i1 - 1 in 6] * b1[i1]
                yield acc0 * tanh(acc0) + b0[i0]
              }
            }
        "#]],
    );
}

#[test]
fn work_is_not_repeated_inside_a_contraction() {
    check(
        "fuse",
        "input x: f32[4]
         const w: f16[4, 6]
         output y: f32[3, 2]
         temp e: f32[4]
         temp wide: f32[4, 6]
         temp sum: f32[6]
         eval e = exp(x)
         eval wide = cast.f32(w)
         eval sum reduce [4] { acc0 = 0.0; acc0 <- acc0 + e[i1] * wide[i1, i0]; yield acc0 }
         eval y = neg(sum[i0 + 3*i1])",
        expect![[r#"
            func "f" {
              input b0: f32[4] "x"
              output b2: f32[3, 2] "y"
              const b1: f16[4, 6] = [0.125, -0.125, 0.0, 0.75, -0.125, -0.625, -0.5, 0.0, -1.0, 0.5, 0.5, 0.875, -0.125, -0.75, -1.0, -0.625, 0.125, -0.625, -0.875, -0.625, 0.0, -0.75, 0.875, 0.875]
              temp b3: f32[4]
              eval b3[i0] = exp(b0[i0])
              eval b2[mod(i0, 3), div(i0, 3)] over [6] reduce [4] {
                acc0 = 0.0
                acc0 <- acc0 + b3[i1] * cast.f32(b1[i1, i0])
                yield neg(acc0)
              }
            }
        "#]],
    );
}

#[test]
fn a_scale_and_a_shift_leave_the_epilogue() {
    check(
        "absorb-constants",
        "input x: f32[2, 4]
         const w: f32[4, 3]
         const bias: f32[3]
         const scale: f32[3]
         const by_row: f32[2]
         output y: f32[2, 3]
         eval y reduce [4] {
         acc0 = 0.0; acc0 <- acc0 + x[i0, i2] * w[i2, i1]
         yield ((acc0 + bias[i1]) * scale[i1] - 1.0) * by_row[i0]
         }",
        expect![[r#"
            func "f" {
              input b0: f32[2, 4] "x"
              output b5: f32[2, 3] "y"
              const b1: f32[4, 3] = [0.125, -0.125, 0.0, 0.75, -0.125, -0.625, -0.5, 0.0, -1.0, 0.5, 0.5, 0.875]
              const b2: f32[3] = [0.125, -0.125, 0.0]
              const b3: f32[3] = [0.125, -0.125, 0.0]
              const b4: f32[2] = [0.125, -0.125]
              eval b5[i0, i1] reduce [4] {
                %0 = b3[i1]
                acc0 = (0.0 + b2[i1]) * %0 - 1.0
                acc0 <- acc0 + b0[i0, i2] * (b1[i2, i1] * %0)
                yield acc0 * b4[i0]
              }
            }
        "#]],
    );
}

#[test]
fn a_row_that_is_gathered_is_not_gathered_again_for_each_row_of_its_reader() {
    check(
        "fuse",
        "input x: f32[3, 4]
         input table: f32[5]
         output y: f32[3, 4]
         const picks: i64[4] = [4, 0, 2, 2]
         temp row: f32[4]
         eval row = table[l0 with picks[i0] in 5]
         eval y = x * row[i1]",
        expect![[r#"
            func "f" {
              input b0: f32[3, 4] "x"
              input b1: f32[5] "table"
              output b2: f32[3, 4] "y"
              const b3: i64[4] = [4, 0, 2, 2]
              temp b4: f32[4]
              eval b4[i0] = b1[l0 with b3[i0] in 5]
              eval b2[i0, i1] = b0[i0, i1] * b4[i1]
            }
        "#]],
    );
}

#[test]
fn projections_of_a_few_rows_become_one_product() {
    check(
        "merge-projections, eliminate-dead",
        "input x: f32[1, 2]
         const wq: f32[2, 2]
         const wk: f32[2, 1]
         const bias: f32[2]
         temp q: f32[1, 2]
         temp k: f32[1, 1]
         temp other: f32[1, 1]
         output y: f32[1, 2]
         eval q reduce [2] { acc0 = bias[i1]; acc0 <- acc0 + x[i0, i2] * (wq[i2, i1] * 0.5); yield max(acc0, -1.0) }
         eval other reduce [2] { acc0 = 0.0; acc0 <- acc0 + x[i0, i2] * wk[i2, i1]; yield acc0 }
         eval k reduce [2] { acc0 = 3.0; acc0 <- acc0 + x[i0, i2] * wk[i2, i1]; yield max(acc0, -1.0) }
         eval y = q * k[0, 0] + other[0, 0]",
        expect![[r#"
            func "f" {
              input b0: f32[1, 2] "x"
              output b3: f32[1, 2] "y"
              const b1: f32[2, 1] = [0.125, -0.125]
              temp b2: f32[1, 1]
              const b4: f32[3] = [0.125, -0.125, 3.0]
              const b5: f32[3, 2] = [0.0625, 0.0, -0.0625, 0.375, 0.125, -0.125]
              temp b6: f32[1, 3]
              object o0 = b6[0, i1] over [1, 2]
              object o4 = b6[0, 2] over [1, 1]
              eval b6[i0, i1] reduce [2] {
                acc0 = b4[i1]
                acc0 <- acc0 + b0[i0, i2] * b5[i1, i2]
                yield max(acc0, -1.0)
              }
              eval b2[i0, i1] reduce [2] {
                acc0 = 0.0
                acc0 <- acc0 + b0[i0, i2] * b1[i2, i1]
                yield acc0
              }
              eval b3[i0, i1] = o0[i0, i1] * o4[0, 0] + b2[0, 0]
            }
        "#]],
    );
}

//! Bringing quantised sums into the form of a dot product.

use expect_test::expect;

use crate::check;

#[test]
fn signed_data_turns_unsigned_where_it_lies_and_zero_points_leave_the_sum() {
    check(
        "fuse,narrow-products,fold-constants,eliminate-dead",
        "input x: i8[2, 4]
         const w: u8[2, 4] = [0, 255, 7, 9, 200, 1, 3, 90]
         output y: i32[2, 2]
         temp stored: i8[2, 4]
         temp data: i32[2, 4]
         eval stored = not(x)
         eval data = cast.i32(stored) - 3:i32
         eval y reduce [4] {
           acc0 = 0:i32; acc0 <- acc0 + data[i0, i2] * (cast.i32(w[i1, i2]) - 100:i32); yield acc0
         }",
        expect![[r#"
            func "f" {
              input b0: i8[2, 4] "x"
              output b2: i32[2, 2] "y"
              const b1: u8[2, 4] = [0, 255, 7, 9, 200, 1, 3, 90]
              temp b3: u8[2, 4]
              const b4: i32[2] = [-241, -218]
              temp b5: i32[2]
              eval b3[i0, i1] = cast.u8(cast.i32(not(b0[i0, i1])) + 128:i32)
              eval b5[i0] reduce [4] {
                acc0 = 0:i32
                acc0 <- acc0 + (cast.i32(b3[i0, i1]) + -131:i32)
                yield acc0
              }
              eval b2[i0, i1] reduce [4] {
                acc0 = 0:i32 - b4[i1] * 131:i32 - b5[i0] * -28:i32
                acc0 <- acc0 + cast.i32(b3[i0, i2]) * cast.i32(cast.i8(cast.i32(b1[i1, i2]) + -128:i32))
                yield acc0
              }
            }
        "#]],
    );
}

#[test]
fn padding_that_is_not_zero_is_written_out() {
    check(
        "fuse,narrow-products,fold-constants,eliminate-dead",
        "input x: i8[5]
         const w: i8[2, 3] = [-128, 127, 7, 9, -2, 1]
         output y: i32[5, 2]
         temp data: i32[5]
         eval data = cast.i32(x) - 3:i32
         eval y reduce [3] {
           acc0 = 0:i32; acc0 <- acc0 + data[i0 + i2 - 1 if i0 + i2 - 1 in 5] * cast.i32(w[i1, i2]); yield acc0
         }",
        expect![[r#"
            func "f" {
              input b0: i8[5] "x"
              output b2: i32[5, 2] "y"
              const b1: i8[2, 3] = [-128, 127, 7, 9, -2, 1]
              temp b3: u8[7] order [0]
              const b4: i32[2] = [6, 8]
              eval b3[i0] = cast.u8(cast.i32(b0[i0 - 1 if i0 - 1 in 5 else 3]) + 128:i32)
              eval b2[i0, i1] reduce [3] {
                acc0 = 0:i32 - b4[i1] * 131:i32
                acc0 <- acc0 + cast.i32(b3[i0 + i2]) * cast.i32(b1[i1, i2])
                yield acc0
              }
            }
        "#]],
    );
}

#[test]
fn each_sum_is_narrowed_before_two_are_added() {
    check(
        "fuse",
        "input x: i8[3, 2]
         output y: i32[2]
         temp a: i32[2]
         temp b: i32[2]
         temp narrow: i8[2]
         eval a reduce [3] { acc0 = 0:i32; acc0 <- acc0 + cast.i32(x[i1, i0]); yield acc0 }
         eval narrow = cast.i8(a)
         eval b reduce [3] { acc0 = 0:i32; acc0 <- max(acc0, cast.i32(x[i1, i0])); yield acc0 }
         eval y = cast.i32(narrow) + b",
        expect![[r#"
            func "f" {
              input b0: i8[3, 2] "x"
              output b1: i32[2] "y"
              temp b2: i8[2]
              eval b2[i0] reduce [3] {
                acc0 = 0:i32
                acc0 <- acc0 + cast.i32(b0[i1, i0])
                yield cast.i8(acc0)
              }
              eval b1[i0] reduce [3] {
                acc0 = 0:i32
                acc0 <- max(acc0, cast.i32(b0[i1, i0]))
                yield cast.i32(b2[i0]) + acc0
              }
            }
        "#]],
    );
}

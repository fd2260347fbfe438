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
        expect![[""]],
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
        expect![[""]],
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
        expect![[""]],
    );
}

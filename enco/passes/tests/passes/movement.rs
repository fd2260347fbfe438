//! The passes that remove data movement.

use expect_test::expect;

use crate::check;

#[test]
fn copies_become_boxes_or_tables() {
    check(
        "lower-copy",
        "input x: f32[2, 3]
         output y: f32[3, 4]
         output z: f32[3]
         object right = y[i1, 2*i0 + 1] over [2, 3]
         object left = y[i1, 2*i0] over [2, 3]
         object row = x[1, i0] over [3]
         object rotated = z[mod(i0 + 1, 3)] over [3]
         copy x -> right
         copy x -> left
         copy row -> rotated",
        expect![[r#"
            func "f" {
              input b0: f32[2, 3] "x"
              output b1: f32[3, 4] "y"
              output b2: f32[3] "z"
              shuffle b0 -> b1 { [3, 2 from 1 step 2] <- [i1, i0] }
              shuffle b0 -> b1 { [3, 2 step 2] <- [i1, i0] }
              shuffle b0 -> b2 {
                0 <- 5
                1 <- 3
                2 <- 4
              }
            }
        "#]],
    );
}

#[test]
fn a_channel_shuffle_reads_past_a_concatenation() {
    check(
        "lower-copy,generate-bypass-shuffle,eliminate-dead",
        "dim d0
         input a: f32[d0, 3]
         input b: f32[d0, 3]
         output y: f32[d0, 6]
         temp joined: f32[d0, 6]
         object first = joined[i0, i1] over [d0, 3]
         object second = joined[i0, i1 + 3] over [d0, 3]
         object mixed = joined[i0, 3*mod(i1, 2) + div(i1, 2)] over [d0, 6]
         copy a -> first
         copy b -> second
         copy mixed -> y",
        expect![[r#"
            func "f" {
              dim d0
              input b0: f32[d0, 3] "a"
              input b1: f32[d0, 3] "b"
              output b2: f32[d0, 6] "y"
              shuffle b0 -> b2 { [d0, 3 step 2] <- [i0, i1] }
              shuffle b1 -> b2 { [d0, 3 from 1 step 2] <- [i0, i1] }
            }
        "#]],
    );
}

#[test]
fn a_bypass_leaves_what_an_eval_wrote() {
    check(
        "generate-bypass-shuffle,eliminate-dead",
        "input x: f32[4]
         output y: f32[8]
         temp t: f32[8]
         shuffle x -> t { [4] <- [i0] }
         eval t[i0 + 4] over [4] = neg(x)
         shuffle t -> y { [8] <- [7 - i0] }",
        expect![[r#"
            func "f" {
              input b0: f32[4] "x"
              output b1: f32[8] "y"
              temp b2: f32[8]
              shuffle b0 -> b2 { [4] <- [i0] }
              eval b2[i0 + 4] over [4] = neg(b0[i0])
              shuffle b0 -> b1 { [4 from 4] <- [-i0 + 3] }
              shuffle b2 -> b1 { [4] <- [-i0 + 7] }
            }
        "#]],
    );
}

#[test]
fn reads_do_not_move_past_a_write_of_state() {
    check(
        "fixpoint(generate-bypass-shuffle,hoist-object,sink-object),fuse",
        "input x: f32[2]
         output y: f32[2]
         output z: f32[2]
         state s: f32[2] = [1.0, 2.0]
         temp old: f32[2]
         temp twice: f32[2]
         shuffle s -> old { [2] <- [i0] }
         eval twice = s + s
         shuffle x -> s { [2] <- [i0] }
         shuffle old -> y { [2] <- [i0] }
         eval z = old + twice",
        expect![[r#"
            func "f" {
              input b0: f32[2] "x"
              output b1: f32[2] "y"
              output b2: f32[2] "z"
              state b3: f32[2] = [1.0, 2.0]
              temp b4: f32[2]
              shuffle b3 -> b1 { [2] <- [i0] }
              eval b4[i0] {
                %0 = b3[i0]
                yield %0 + %0
              }
              shuffle b0 -> b3 { [2] <- [i0] }
              eval b2[i0] = b1[i0] + b4[i0]
            }
        "#]],
    );
}

#[test]
fn a_flattened_transpose_is_read_in_place() {
    check(
        "hoist-object,eliminate-dead",
        "input x: f32[3, 4]
         const w: f32[12, 2]
         output y: f32[2]
         temp flat: f32[12]
         shuffle x -> flat { [12] <- [mod(i0, 3), div(i0, 3)] }
         eval y reduce [12] { acc0 = 0.0; acc0 <- acc0 + flat[i1] * w[i1, i0]; yield acc0 }",
        expect![[r#"
            func "f" {
              input b0: f32[3, 4] "x"
              output b2: f32[2] "y"
              const b1: f32[12, 2] = [0.125, -0.125, 0.0, 0.75, -0.125, -0.625, -0.5, 0.0, -1.0, 0.5, 0.5, 0.875, -0.125, -0.75, -1.0, -0.625, 0.125, -0.625, -0.875, -0.625, 0.0, -0.75, 0.875, 0.875]
              object o1 = b0[mod(i0, 3), div(i0, 3)] over [12]
              eval b2[i0] reduce [12] {
                acc0 = 0.0
                acc0 <- acc0 + o1[i1] * b1[i1, i0]
                yield acc0
              }
            }
        "#]],
    );
}

#[test]
fn a_window_keeps_its_regular_addresses() {
    check(
        "hoist-object,eliminate-dead",
        "input x: f32[4]
         output y: f32[6]
         temp wide: f32[8]
         shuffle x -> wide { [8] <- [div(i0, 2)] }
         eval y reduce [3] { acc0 = 0.0; acc0 <- acc0 + wide[i0 + i1]; yield acc0 }",
        expect![[r#"
            func "f" {
              input b0: f32[4] "x"
              output b1: f32[6] "y"
              temp b2: f32[8]
              shuffle b0 -> b2 { [8] <- [div(i0, 2)] }
              eval b1[i0] reduce [3] {
                acc0 = 0.0
                acc0 <- acc0 + b2[i0 + i1]
                yield acc0
              }
            }
        "#]],
    );
}

#[test]
fn a_producer_writes_into_its_place_in_an_output() {
    check(
        "sink-object,eliminate-dead",
        "input x: f32[2, 3]
         output y: f32[8]
         output z: f32[2, 3]
         temp t: f32[2, 3]
         eval t = exp(x)
         shuffle t -> y { [6 from 2] <- [mod(i0, 2), div(i0, 2)] }
         shuffle x -> y { [2] <- [i0, 0] }
         eval z = neg(t)",
        expect![[r#"
            func "f" {
              input b0: f32[2, 3] "x"
              output b1: f32[8] "y"
              output b2: f32[2, 3] "z"
              object o0 = b1[i0 + 2*i1 + 2] over [2, 3]
              eval o0[i0, i1] = exp(b0[i0, i1])
              shuffle b0 -> b1 { [2] <- [i0, 0] }
              eval b2[i0, i1] = neg(o0[i0, i1])
            }
        "#]],
    );
}

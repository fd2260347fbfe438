//! Layouts, packed weights and the arena.

use expect_test::expect;

use crate::check;

#[test]
fn layouts_follow_the_reductions_and_a_port_is_copied() {
    check(
        "assign-layouts",
        "input x: f32[2, 4, 6]
         output y: f32[2, 4, 2]
         temp a: f32[2, 4, 4]
         temp b: f32[2, 4, 4]
         eval a reduce [3] { acc0 = 0.0; acc0 <- acc0 + x[i0, i1, i2 + i3]; yield acc0 }
         eval b = exp(a)
         eval y reduce [3] { acc0 = 0.0; acc0 <- acc0 + b[i0, i1, i2 + i3]; yield acc0 }",
        expect![[r#"
            func "f" {
              input b0: f32[2, 4, 6] "x"
              output b1: f32[2, 4, 2] "y"
              temp b2: f32[2, 4, 4] order [0, 2, 1]
              temp b3: f32[2, 4, 4] order [0, 2, 1]
              temp b4: f32[2, 4, 6] order [0, 2, 1]
              copy b0 -> b4
              eval b2[i0, i1, i2] reduce [3] {
                acc0 = 0.0
                acc0 <- acc0 + b4[i0, i1, i2 + i3]
                yield acc0
              }
              eval b3[i0, i1, i2] = exp(b2[i0, i1, i2])
              eval b1[i0, i1, i2] reduce [3] {
                acc0 = 0.0
                acc0 <- acc0 + b3[i0, i1, i2 + i3]
                yield acc0
              }
            }
        "#]],
    );
}

#[test]
fn constant_expressions_are_packed_in_panels() {
    check(
        "pack-weights",
        "input x: f32[2, 2]
         const w: f16[5, 2] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0]
         const scale: f32[5] = [1.0, 1.0, 1.0, 1.0, -1.0]
         output y: f32[2, 5]
         eval y reduce [2] { acc0 = 0.0; acc0 <- acc0 + x[i0, i2] * (cast.f32(w[i1, i2]) * scale[i1]); yield acc0 }",
        expect![[r#"
            func "f" {
              input b0: f32[2, 2] "x"
              output b1: f32[2, 5] "y"
              const b2: f32[2, 2, 4] = [1.0, 3.0, 5.0, 7.0, 2.0, 4.0, 6.0, 8.0, -9.0, -9.0, -9.0, -9.0, -10.0, -10.0, -10.0, -10.0]
              eval b1[i0, i1] reduce [2] schedule vector 1 width 4 {
                acc0 = 0.0
                acc0 <- acc0 + b0[i0, i2] * b2[div(i1, 4), i2, mod(i1, 4)]
                yield acc0
              }
            }
        "#]],
    );
}

#[test]
fn room_is_reused_and_overwritten_in_place() {
    check(
        "plan-memory",
        "input x: f32[32]
         output y: f32[32]
         temp a: f32[32]
         temp b: f32[32]
         temp c: f32[32]
         temp d: f32[32]
         eval a = exp(x)
         eval b = neg(a)
         eval c = b[31 - i0]
         eval d = c[31 - i0] + c
         eval y = d",
        expect![[r#"
            func "f" {
              input b0: f32[32] "x"
              output b1: f32[32] "y"
              temp b2: f32[32] at 0
              temp b3: f32[32] over b2
              temp b4: f32[32] at 128
              temp b5: f32[32] at 0
              eval b2[i0] = exp(b0[i0])
              eval b3[i0] = neg(b2[i0])
              eval b4[i0] = b3[-i0 + 31]
              eval b5[i0] = b4[-i0 + 31] + b4[i0]
              eval b1[i0] = b5[i0]
            }
        "#]],
    );
}

#[test]
fn open_sizes_are_placed_above_each_other() {
    check(
        "plan-memory",
        "dim d0
         input x: f32[d0]
         output y: f32[d0]
         temp a: f32[d0]
         temp b: f32[d0]
         eval a = exp(x)
         eval b = a[d0 - 1 - i0]
         eval y = a + b",
        expect![[r#"
            func "f" {
              dim d0
              input b0: f32[d0] "x"
              output b1: f32[d0] "y"
              temp b2: f32[d0] above []
              temp b3: f32[d0] above [b2]
              eval b2[i0] = exp(b0[i0])
              eval b3[i0] = b2[d0 - i0 - 1]
              eval b1[i0] = b2[i0] + b3[i0]
            }
        "#]],
    );
}

#[test]
fn a_narrow_operand_of_a_contraction_is_kept_wide() {
    check(
        "widen-operands",
        "input x: f32[3]
         const w: f32[3, 4]
         output y: f32[4]
         temp t: f16[3]
         eval t = cast.f16(x)
         eval y reduce [3] { acc0 = 0.0; acc0 <- acc0 + cast.f32(t[i1]) * w[i1, i0]; yield acc0 }",
        expect![[r#"
            func "f" {
              input b0: f32[3] "x"
              output b2: f32[4] "y"
              const b1: f32[3, 4] = [0.125, -0.125, 0.0, 0.75, -0.125, -0.625, -0.5, 0.0, -1.0, 0.5, 0.5, 0.875]
              temp b3: f32[3]
              eval b3[i0] = cast.f32(cast.f16(b0[i0]))
              eval b2[i0] reduce [3] {
                acc0 = 0.0
                acc0 <- acc0 + b3[i1] * b1[i1, i0]
                yield acc0
              }
            }
        "#]],
    );
}

#[test]
fn what_a_loop_reads_stays_alive_through_it() {
    check(
        "plan-memory",
        "dim d0 defined 0..3
         input x: f32[16]
         output y: f32[16]
         const start: i64[1] = [0]
         temp outer: f32[16]
         temp late: f32[d0]
         temp next: i64[1]
         var sum: f32[16]
         eval outer = exp(x)
         eval sum = 0.0
         define [d0] = start
         loop
         break d0 / 3
         eval late = outer[i0]
         eval sum[i0] over [d0] = sum[i0] + late[i0]
         eval next = index(d0 + 1)
         define [d0] = next
         end
         eval y = sum",
        expect![[r#"
            func "f" {
              dim d0 defined 0..3
              input b0: f32[16] "x"
              output b1: f32[16] "y"
              const b2: i64[1] = [0]
              temp b3: f32[16] at 0
              temp b4: f32[d0] block 0
              temp b5: i64[1] at 128
              var b6: f32[16] at 64
              eval b3[i0] = exp(b0[i0])
              eval b6[i0] = 0.0
              define [d0] = b2
              loop
              break div(d0, 3)
              eval b4[i0] = b3[i0]
              eval b6[i0] over [d0] = b6[i0] + b4[i0]
              eval b5[i0] = index(d0 + 1)
              define [d0] = b5
              end
              eval b1[i0] = b6[i0]
            }
        "#]],
    );
}

#[test]
fn a_computed_operand_that_many_rows_read_is_copied_into_panels() {
    check(
        "pack-operands",
        "input q: f32[2, 96, 64]
         input k: f32[64, 2, 70]
         output y: f32[2, 96, 70]
         output few: f32[8, 70]
         group [2, 12] {
           eval y[t0, 8*t1 + i0, i1] over [8, 70] reduce [64] schedule vector 1 width 16 rows 0 by 4 {
             acc0 = 0.0; acc0 <- acc0 + q[t0, 8*t1 + i0, i2] * k[i2, t0, i1]; yield acc0
           }
         }
         eval few reduce [64] schedule vector 1 width 16 rows 0 by 4 {
           acc0 = 0.0; acc0 <- acc0 + q[0, i0, i2] * k[i2, 0, i1]; yield acc0
         }",
        expect![[r#"
            func "f" {
              input b0: f32[2, 96, 64] "q"
              input b1: f32[64, 2, 70] "k"
              output b2: f32[2, 96, 70] "y"
              output b3: f32[8, 70] "few"
              temp b4: f32[2, 5, 64, 16]
              eval b4[i0, div(i2, 16), i1, mod(i2, 16)] over [2, 64, 70] schedule vector 2 width 16 rows 1 by 4 = b1[i1, i0, i2]
              group [2, 12] {
                eval b2[t0, 8*t1 + i0, i1] over [8, 70] reduce [64] schedule vector 1 width 16 rows 0 by 4 {
                  acc0 = 0.0
                  acc0 <- acc0 + b0[t0, 8*t1 + i0, i2] * b4[t0, div(i1, 16), i2, mod(i1, 16)]
                  yield acc0
                }
              }
              eval b3[i0, i1] reduce [64] schedule vector 1 width 16 rows 0 by 4 {
                acc0 = 0.0
                acc0 <- acc0 + b0[0, i0, i2] * b1[i2, 0, i1]
                yield acc0
              }
            }
        "#]],
    );
}

#[test]
fn a_table_that_data_looks_up_some_times_is_not_copied() {
    check(
        "assign-layouts",
        "dim d0 defined 0..100
         input x: f32[2, 4, 6]
         output y: f32[2, 4]
         const count: i64[1] = [3]
         define [d0] = count
         eval y reduce [d0] { acc0 = 0.0; acc0 <- acc0 + x[i0, i1, l0 with index(i2) in 6]; yield acc0 }",
        expect![[r#"
            func "f" {
              dim d0 defined 0..100
              input b0: f32[2, 4, 6] "x"
              output b1: f32[2, 4] "y"
              const b2: i64[1] = [3]
              define [d0] = b2
              eval b1[i0, i1] reduce [d0] {
                acc0 = 0.0
                acc0 <- acc0 + b0[i0, i1, l0 with index(i2) in 6]
                yield acc0
              }
            }
        "#]],
    );
}

/// An update of row 1 in `v`, which starts as a copy of the first bag and ends in the second.
fn update(from: &str, into: &str, between: &str) -> String {
    format!(
        "var v: f32[4]
         copy {from} -> v
         ordered eval v[1] over [1] = row[0]
         {between}
         copy v -> {into}"
    )
}

#[test]
fn a_variable_lies_in_the_ports_or_the_state_that_it_updates() {
    let ports = "input x: f32[4]  input row: f32[1]  output y: f32[4]";
    check(
        "lower-copy, plan-memory",
        &format!("{ports} {}", update("x", "y", "")),
        expect![[r#"
        func "f" {
          input b0: f32[4] "x"
          input b1: f32[1] "row"
          output b2: f32[4] "y" over b0
          var b3: f32[4] over b2
          shuffle b0 -> b3 { [4] <- [i0] }
          ordered
          eval b3[1] over [1] = b1[0]
          shuffle b3 -> b2 { [4] <- [i0] }
        }
    "#]],
    );
    let state = "input row: f32[1]  output y: f32[4]  state s: f32[4]";
    check(
        "lower-copy, plan-memory",
        &format!("{state} {} eval y = s + v", update("s", "s", "")),
        expect![[r#"
        func "f" {
          input b0: f32[1] "row"
          output b1: f32[4] "y"
          state b2: f32[4] = [0.125, -0.125, 0.0, 0.75]
          var b3: f32[4] over b2
          shuffle b2 -> b3 { [4] <- [i0] }
          ordered
          eval b3[1] over [1] = b0[0]
          shuffle b3 -> b2 { [4] <- [i0] }
          eval b1[i0] = b2[i0] + b3[i0]
        }
    "#]],
    );
}

#[test]
fn what_is_read_after_an_update_keeps_its_place() {
    let ports = "input x: f32[4]  input row: f32[1]  output y: f32[4]  output z: f32[4]";
    check(
        "lower-copy, plan-memory",
        &format!("{ports} {}", update("x", "y", "eval z = x - v")),
        expect![[r#"
        func "f" {
          input b0: f32[4] "x"
          input b1: f32[1] "row"
          output b2: f32[4] "y"
          output b3: f32[4] "z"
          var b4: f32[4] over b2
          shuffle b0 -> b4 { [4] <- [i0] }
          ordered
          eval b4[1] over [1] = b1[0]
          eval b3[i0] = b0[i0] - b4[i0]
          shuffle b4 -> b2 { [4] <- [i0] }
        }
    "#]],
    );
    let state = "input row: f32[1]  output z: f32[4]  state s: f32[4]";
    check(
        "lower-copy, plan-memory",
        &format!("{state} {}", update("s", "s", "eval z = s - v")),
        expect![[r#"
        func "f" {
          input b0: f32[1] "row"
          output b1: f32[4] "z"
          state b2: f32[4] = [0.125, -0.125, 0.0, 0.75]
          var b3: f32[4] at 0
          shuffle b2 -> b3 { [4] <- [i0] }
          ordered
          eval b3[1] over [1] = b0[0]
          eval b1[i0] = b2[i0] - b3[i0]
          shuffle b3 -> b2 { [4] <- [i0] }
        }
    "#]],
    );
}

//! The text of small kernels before and after the phases that work on loops and indices.

use coco::{Op, Type};
use expect_test::{Expect, expect};

use super::after;
use super::builder::{BYTES, Builder, kernel, memory};
use super::interpreter::interpret;
use crate::{Def, Node, Stmt};

fn check(phase: &str, build: impl FnOnce(&mut Builder), expected: Expect) {
    let (before, pipeline) = (kernel(BYTES, build), format!("kernel({phase})"));
    let result = after(&pipeline, &before);
    expected.assert_eq(&format!("{before}{result}").replace("  buffer b0: 512 bytes\n  buffer b1: 512 bytes\n", ""));
    for size in -1..8 {
        assert_eq!(interpret(&before, memory(), &[size], [1, 4]), interpret(&result, memory(), &[size], [1, 4]));
    }
    assert_eq!(after(&pipeline, &result).to_string(), result.to_string());
}

fn copy_vector(b: &mut Builder, i: Node) {
    let offset = b.op(Op::Mul, i, 4);
    let value = b.load(Type::F32, 4, offset, None);
    b.store(offset, value);
}

#[test]
fn unrolls_with_a_remainder() {
    check(
        "unroll",
        |b| b.each(1, Def::Size(0), 2, copy_vector),
        expect![[r#"
        kernel test {
          for %0 in 1 .. size0 unroll 2 {
            %1 = %0 * 4
            %2: f32x4 = b0[%1]
            b1[%1] = %2
          }
        }
        kernel test {
          %0 = shr(max((size0 + -1), 0), 1)
          for %1 in 0 .. %0 {
            %2 = %1 * 8
            %3 = %2 + 4
            %4: f32x4 = b0[%3]
            b1[%3] = %4
            %5 = %2 + 8
            %6: f32x4 = b0[%5]
            b1[%5] = %6
          }
          for %7 in (%0 * 2) + 1 .. size0 {
            %8 = %7 * 4
            %9: f32x4 = b0[%8]
            b1[%8] = %9
          }
        }
    "#]],
    );
    check(
        "unroll",
        |b| b.each(0, 5, 2, copy_vector),
        expect![[r#"
        kernel test {
          for %0 in 0 .. 5 unroll 2 {
            %1 = %0 * 4
            %2: f32x4 = b0[%1]
            b1[%1] = %2
          }
        }
        kernel test {
          for %0 in 0 .. 2 {
            %1 = %0 * 8
            %2: f32x4 = b0[%1]
            b1[%1] = %2
            %3 = %1 + 4
            %4: f32x4 = b0[%3]
            b1[%3] = %4
          }
          %5: f32x4 = b0[16]
          b1[16] = %5
        }
    "#]],
    );
}

#[test]
fn unrolling_whole_decides_conditions_and_masks() {
    let build = |b: &mut Builder| {
        b.each(0, 3, 4, |b, i| {
            let (inner, early) = (b.op(Op::Lt, 0, i), b.op(Op::Lt, i, 2));
            let value = b.load(Type::I64, 1, i, Some(inner));
            b.when(early, |b| b.each(i, 2, 1, |b, j| b.store(j, value)));
        });
    };
    check(
        "unroll",
        build,
        expect![[r#"
        kernel test {
          for %0 in 0 .. 3 unroll 4 {
            %1: i64 = b0[%0] if lt(0, %0)
            if lt(%0, 2) {
              for %2 in %0 .. 2 {
                b1[%2] = %1
              }
            }
          }
        }
        kernel test {
          for %0 in 0 .. 2 {
            b1[%0] = 0
          }
          %1: i64 = b0[1]
          b1[1] = %1
        }
    "#]],
    );
}

#[test]
fn ranges_decide_and_cheapen() {
    let build = |b: &mut Builder| {
        b.each(Def::FirstTask, Def::EndTask, 1, |b, task| {
            b.each(0, 6, 1, |b, i| {
                let (row, shifted) = (b.op(Op::FloorDiv, task, 3), b.op(Op::Sub, i, 1));
                let inside = b.op(Op::Lt, shifted, 5);
                let values = [(Op::FloorMod, i, 3), (Op::FloorMod, shifted, 3), (Op::Min, i, 5), (Op::Max, shifted, 0)];
                b.when(inside, |b| b.store(row, i));
                for (n, (op, x, y)) in (8..).zip(values) {
                    let value = b.op(op, x, y);
                    b.store(n, value);
                }
                b.each(5, i, 1, |b, j| b.store(j, j));
            });
        });
    };
    check(
        "simplify-indices",
        build,
        expect![[r#"
        kernel test {
          for %0 in first_task .. end_task {
            for %1 in 0 .. 6 {
              %2 = %1 + -1
              if lt(%2, 5) {
                b1[floordiv(%0, 3)] = %1
              }
              b1[8] = floormod(%1, 3)
              b1[9] = floormod(%2, 3)
              b1[10] = min(%1, 5)
              b1[11] = max(%2, 0)
              for %3 in 5 .. %1 {
                b1[%3] = %3
              }
            }
          }
        }
        kernel test {
          for %0 in first_task .. end_task {
            for %1 in 0 .. 6 {
              b1[cast.i64(div(cast.u64(%0), 3:u64))] = %1
              b1[8] = cast.i64(rem(cast.u32(%1), 3:u32))
              %2 = %1 + -1
              b1[9] = floormod(%2, 3)
              b1[10] = %1
              b1[11] = max(%2, 0)
            }
          }
        }
    "#]],
    );
}

#[test]
fn hoists_integers_but_not_floats_or_displacements() {
    let build = |b: &mut Builder| {
        let x = b.load(Type::F32, 1, 0, None);
        b.each(0, 2, 1, |b, i| {
            b.each(0, 3, 1, |b, j| {
                let (row, size) = (b.op(Op::Mul, i, 16), b.op(Op::Max, Def::Size(0), 0));
                let base = b.op(Op::Add, row, size);
                let (fixed, moving, square) = (b.op(Op::Add, base, 8), b.op(Op::Add, base, j), b.op(Op::Mul, x, x));
                b.store(fixed, square);
                b.store(moving, x);
            });
        });
    };
    check(
        "hoist-invariants",
        build,
        expect![[r#"
        kernel test {
          %0: f32 = b0[0]
          for %1 in 0 .. 2 {
            for %2 in 0 .. 3 {
              %3 = (%1 * 16) + max(size0, 0)
              b1[%3 + 8] = %0 * %0
              b1[%3 + %2] = %0
            }
          }
        }
        kernel test {
          %0: f32 = b0[0]
          let %1 = max(size0, 0)
          for %2 in 0 .. 2 {
            let %3 = (%2 * 16) + %1
            for %4 in 0 .. 3 {
              b1[%3 + 8] = %0 * %0
              b1[%3 + %4] = %0
            }
          }
        }
    "#]],
    );
}

#[test]
fn interleaves_the_long_chains_of_neighbouring_stores() {
    let chains = |length: usize| {
        kernel(BYTES, |b| {
            let values = [0, 4].map(|offset| b.load(Type::I32, 4, offset, None));
            for (offset, x) in [0, 4].into_iter().zip(values) {
                let value = (0..length).fold(x, |value, n| b.op([Op::Mul, Op::Sub][n % 2], value, x));
                b.store(offset, value);
            }
        })
    };
    assert_eq!(after("kernel(interleave)", &chains(4)), chains(4));
    let (before, result) = (chains(16), after("kernel(interleave)", &chains(16)));
    let [first, second] = [0, 1].map(|n| before.body[n].bound().unwrap());
    let source = |stmt: &Stmt| {
        let &Stmt::Let(value) = stmt else { return None };
        result.nodes[value].operands().find(|operand| [first, second].contains(operand))
    };
    assert_eq!(result.body.iter().filter_map(source).collect::<Vec<_>>(), [first, second].repeat(16));
    assert_eq!(interpret(&before, memory(), &[0], [1, 4]), interpret(&result, memory(), &[0], [1, 4]));
}

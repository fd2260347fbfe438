//! Folding, merging and removing.

use std::sync::Arc;

use coco::Function;
use expect_test::expect;
use phase::Registry;

use crate::{Toy, check};

#[test]
fn constants_fold_unless_they_widen() {
    check(
        "fold-constants,eliminate-dead",
        "input x: f32[2]
         const variance: f32[2] = [4.0, 16.0]
         const half: f32[] = [0.5]
         const narrow: f16[8192]
         output y: f32[2]
         temp deviation: f32[2]
         temp wide: f32[8192]
         eval deviation = sqrt(variance)
         eval wide = cast.f32(narrow)
         eval y = x * deviation * half + wide[i0 if i0 in 2 else 0.0]",
        expect![[r#"
            func "f" {
              input b0: f32[2] "x"
              output b2: f32[2] "y"
              const b1: f16[8192]
              const b3: f32[2] = [2.0, 4.0]
              temp b4: f32[8192]
              eval b4[i0] = cast.f32(b1[i0])
              eval b2[i0] = b0[i0] * b3[i0] * 0.5 + b4[i0]
            }
        "#]],
    );
}

/// The instructions that folding leaves of a function with a constant `c0` and this body.
fn left_by_folding(body: impl Iterator<Item = String>) -> usize {
    let body: Vec<String> = body.collect();
    let mut function = format!("func \"f\" {{ const c0: f32[4096] {} }}", body.join("\n")).parse::<Function>().unwrap();
    let mut registry = Registry::new();
    modelc_passes::register(&mut registry, Arc::new(Toy));
    registry.run("func(fixpoint(fold-constants))", &mut function).unwrap();
    function.body.len()
}

#[test]
fn folding_past_the_budget_is_left_to_run_time() {
    let doubling = |n: u32| {
        let (half, from) = (4096_i64 << (n - 1), n - 1);
        let copy =
            |start| format!("object c{n}_{start} = c{n}[i0 + {start}] over [{half}] copy c{from} -> c{n}_{start}");
        format!("temp c{n}: f32[{}] {} {}", 2 * half, copy(0), copy(half))
    };
    assert_eq!(left_by_folding((1..=3).map(doubling)), 0);
    assert_eq!(left_by_folding((1..=30).map(doubling)), 60);

    let sum = |n: u32| {
        format!("temp c{n}: f32[4096] eval c{n}[i0] reduce [4096] {{ acc0 = 0.0; acc0 <- acc0 + c0[i1]; yield acc0 }}")
    };
    let trifle = "temp t: f32[2] eval t[i0] = c0[i0] + 1.0".to_owned();
    assert_eq!(left_by_folding((1..=100).map(sum).chain([trifle])), 100);
}

#[test]
fn equal_work_is_done_once() {
    check(
        "merge-duplicates,eliminate-dead",
        "input x: f32[3]
         output y: f32[3]
         temp a: f32[3]
         temp b: f32[3]
         temp c: f32[3]
         temp unused: f32[3]
         eval a = exp(x)
         eval b = exp(x)
         eval c = exp(x[2 - i0])
         eval unused = a * b
         eval y = a + b * c",
        expect![[r#"
            func "f" {
              input b0: f32[3] "x"
              output b1: f32[3] "y"
              temp b2: f32[3]
              temp b3: f32[3]
              eval b2[i0] = exp(b0[i0])
              eval b3[i0] = exp(b0[-i0 + 2])
              eval b1[i0] {
                %0 = b2[i0]
                yield %0 + %0 * b3[i0]
              }
            }
        "#]],
    );
}

#[test]
fn steady_work_leaves_a_loop() {
    check(
        "hoist-from-loops",
        "dim d0 defined 0..3
         input x: f32[3]
         output y: f32[]
         const start: i64[1] = [0]
         temp steady: f32[3]
         temp item: f32[]
         temp next: i64[1]
         var sum: f32[]
         eval sum = 0.0
         define [d0] = start
         loop
         break d0 / 3
         eval steady = exp(x)
         eval item = steady[d0]
         eval sum = sum + item
         eval next = index(d0 + 1)
         define [d0] = next
         end
         eval y = sum",
        expect![[r#"
            func "f" {
              dim d0 defined 0..3
              input b0: f32[3] "x"
              output b1: f32[] "y"
              const b2: i64[1] = [0]
              temp b3: f32[3]
              temp b4: f32[]
              temp b5: i64[1]
              var b6: f32[]
              eval b6[] = 0.0
              define [d0] = b2
              eval b3[i0] = exp(b0[i0])
              loop
              break div(d0, 3)
              eval b4[] = b3[d0]
              eval b6[] = b6[] + b4[]
              eval b5[i0] = index(d0 + 1)
              define [d0] = b5
              end
              eval b1[] = b6[]
            }
        "#]],
    );
}

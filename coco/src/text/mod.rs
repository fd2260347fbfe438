//! The text of modules and functions, for dumps and tests. What is printed parses, and then prints the same.
//!
//! ```
//! let function: modelc_coco::Function = r#"
//!     func "example" {
//!       dim d0 "batch" 1..64              // The name and the range are optional.
//!       require 32 - d0 >= 0 "too many"   // Or `== 0`.
//!       input x: f32[d0, 3] "pixels"      // A port without a string takes the name of its bag.
//!       output y: f32[d0, 2]
//!       const w: f32[3] = [1.0, 2.0, 3.0] // Without elements, it holds arbitrary small numbers.
//!       temp t: f32[d0, 3] order [1, 0] at 0
//!       temp u: f32[d0]
//!       object rows = w[i1] over [d0, 3] "source tensor"
//!       copy rows -> t                    // A bag's name also stands for the object that sees all of it.
//!       eval u[i0] reduce [3] {
//!         acc0 = 0.0
//!         %0 = x[i0, i1 - 1 if i1 - 1 in 3 else -1.0] * t[i0, i1]
//!         acc0 <- acc0 + %0 * %0
//!         yield max(acc0, 0.0)
//!       } @ "Conv first", "Relu second"
//!       shuffle u -> y { [d0, 1 from 1] <- [i0] }
//!       eval y[i0, 0] over [d0] = cast.f32(index(i0) + 1)
//!     }
//! "#.parse().unwrap();
//! function.verify().unwrap();
//! ```
//!
//! - The other roles are `state`, `local` and `var`; the other placements are `above [bags]`, `over bag` and `block n`.
//! - A state that functions share has a `key n`.
//! - Each `carry`, or `carry axis 2 from d1 to d1 + d0`, stands for one of the last pairs of ports.
//! - A port or a source tensor may be `quantised [scales] [zero points] axis n`.
//! - A number is an `i64`, or with a point an `f32`, unless it has a type, as in `3:u8`.
//! - An object without indices is taken at `[i0, i1, …]`, and an Eval without `over` runs over its object's shape.
//! - `table[l0 with picks[i0] in 10]` looks an index up.
//! - `ordered eval y[l0] over [4] { with picks[i0] in 10; yield x }` is an ordered Eval that looks its store up.
//! - The markers are `define [d1] = bag` for a `dim d1 defined`, `check d1 >= 0 "message"`, `when d1`, `otherwise`,
//!   `loop`, `break d1` and `end`.
//! - A span is `count from start step n`, and an irregular pair is `destination <- source`.
//! - `schedule vector 1 width 16 rows 0 by 6 steps 4 words 16 dot` goes before an Eval's body.
//! - `group [tiles] { eval … }` is a Group, which may say `slides` before its brace and hold loops, as in
//!   `for t1 in 4 { eval … }`. In the body of one of its Evals, `when flag[]` is a condition.
//! - `module dl_spec<…>` before the functions gives a module its spec.
//!
//! Bags and objects print as `b3` and `o5`, and such names keep their numbers when parsed. Unused ones are left out.

mod cursor;
mod parse;
mod parse_expr;
mod print;
mod print_expr;
#[cfg(test)]
mod tests;

use std::fmt::Display;

/// The items with commas between them.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

//! What operations become as they are built.

use coco::{Op, Type};
use expect_test::expect;

use super::builder::{BYTES, Builder, kernel};

#[test]
fn work_on_splats_is_scalar_except_sums_and_products() {
    let build = |b: &mut Builder| {
        let x = b.load(Type::F32, 1, 0, None);
        let (wide, two) = (b.0.nodes.splat(x, 4), b.0.nodes.constant(2_f32, 4));
        for (offset, op) in [(0, Op::Max), (4, Op::Add), (8, Op::Div)] {
            let value = b.op(op, wide, two);
            b.store(offset, value);
        }
    };
    expect![[r#"
        kernel test {
          buffer b0: 512 bytes
          buffer b1: 512 bytes
          %0: f32 = b0[0]
          b1[0] = splat4(max(%0, 2.0:f32))
          %1 = splat4(%0)
          b1[4] = %1 + 2.0:f32x4
          b1[8] = %1 * 0.5:f32x4
        }
    "#]]
    .assert_eq(&kernel(BYTES, build).to_string());
}

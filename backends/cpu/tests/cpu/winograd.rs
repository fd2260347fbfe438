//! What Winograd's method may cost in weights.

use coco::Function;
use modelc_compiler::Options;

#[test]
fn winograd_at_most_doubles_the_weights() {
    let layer = |n: usize| {
        format!(
            "const w{n}: f32[3, 3, 256, 256]
             output y{n}: f32[24, 24, 256]
             eval y{n} reduce [3, 3, 256] {{
               acc0 = 0.0; acc0 <- acc0 + x[i0 + i3, i1 + i4, i5] * w{n}[i3, i4, i5, i2]; yield acc0
             }}\n"
        )
    };
    let text = format!("func \"f\" {{\ninput x: f32[26, 26, 256]\n{}}}", (0..3).map(layer).collect::<String>());
    let function: Function = text.parse().unwrap();
    let before = function.bags.iter().flat_map(|bag| bag.constant()).flatten().count();
    let (world, _) = harness::lower(&Options::default(), &function, harness::spec("x86-64-v3")).unwrap();
    let after = world.program.weights.bytes as usize;
    assert!((before + 1..=2 * before + (2 << 20)).contains(&after), "{before} became {after}");
}

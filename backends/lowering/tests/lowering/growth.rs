//! The code for a graph grows no faster than the graph.

use coco::evaluate::Tensor;
use coco::{Function, Type};
use mim::World;
use modelc_compiler::Options;

/// The function's World, once its library agrees with the evaluator on inputs of these shapes.
fn checked(text: &str, shapes: &[Vec<i64>]) -> World {
    let (function, spec): (Function, _) = (text.parse().unwrap(), harness::spec("native"));
    let input = |(n, shape): (i64, &Vec<i64>)| {
        Tensor::from_f64(Type::F32, shape, (0..shape.iter().product()).map(|at: i64| ((at + n) % 13) as f64 / 13.0))
    };
    let inputs = (0..).zip(shapes).map(input).collect();
    harness::compare(&function, spec.clone(), &harness::default_pipeline(Default::default()), 2, &[inputs]).unwrap();
    harness::lower(&Options::default(), &function, spec).unwrap().0
}

#[test]
fn the_steps_of_an_unrolled_loop_share_their_kernels() {
    let kernels = |steps: i64| {
        let mut text = format!("dim d0 1..99 input x: f32[{steps}, d0, 8] input h0: f32[d0, 8] input w: f32[8, 8] ");
        text += &format!("output h{steps}: f32[d0, 8] ");
        text.extend((1..steps).map(|n| format!("temp h{n}: f32[d0, 8] ")));
        text.extend((0..steps).map(|n| {
            let sum = format!("acc0 = x[{n}, i0, i1]; acc0 <- acc0 + h{n}[i0, i2] * w[i2, i1]");
            format!("eval h{} reduce [8] {{ {sum}; yield min(acc0, 9.0) - 8.0 }}\n", n + 1)
        }));
        checked(&text, &[vec![steps, 3, 8], vec![3, 8], vec![8, 8]]).kernels.len()
    };
    assert_eq!(kernels(6), kernels(18));
}

#[test]
fn a_part_of_a_concatenation_does_not_add_up_the_extents_before_it() {
    let sizes_read = |parts: i64| {
        let before = |n: i64| (0..n).map(|n| format!("d{n} + ")).collect::<String>();
        let mut text: String = (0..parts).map(|n| format!("dim d{n} 0..99 ")).collect();
        text.extend((0..parts).map(|n| format!("input x{n}: f32[d{n}, 8] ")));
        text += &format!("output y: f32[{}0, 8] ", before(parts));
        text.extend(
            (0..parts).map(|n| format!("eval y[{}i0, i1] over [d{n}, 8] {{ yield x{n}[i0, i1] }}\n", before(n))),
        );
        let world = checked(&text, &(0..parts).map(|n| vec![n % 3, 8]).collect::<Vec<_>>());
        // The last part's buffer is as long as the part, so its kernel needs nothing else.
        let last = &world.kernels[world.program.entries[0].steps.last().unwrap().kernel.0 as usize].nodes;
        last.iter().filter(|&node| matches!(last[node], mim::Def::Size(_))).count()
    };
    assert_eq!([4, 12].map(sizes_read), [1, 1]);
}

#[test]
fn winograd_layers_that_differ_in_their_biases_share_their_kernels() {
    let kernels = |layers: usize| {
        let mut text = String::from("input x: f32[26, 26, 64] ");
        text.extend((0..layers).map(|n| {
            let biases = [n + 1; 64].map(|bias| bias as f32);
            format!("const w{n}: f32[3, 3, 64, 64] const c{n}: f32[64] = {biases:?} output y{n}: f32[24, 24, 64] ")
        }));
        text.extend((0..layers).map(|n| {
            let sum = format!("acc0 = c{n}[i2]; acc0 <- acc0 + x[i0 + i3, i1 + i4, i5] * w{n}[i3, i4, i5, i2]");
            format!("eval y{n} reduce [3, 3, 64] {{ {sum}; yield acc0 }}\n")
        }));
        let (world, statistics) =
            harness::lower(&Options::default(), &text.parse().unwrap(), harness::spec("x86-64-v3")).unwrap();
        assert_eq!(statistics.counter("winograd-convolutions"), Some(layers as u64));
        world.kernels.len()
    };
    // The last product has a kernel of its own, which prefetches nothing past the weights.
    assert_eq!(kernels(2), kernels(3));
}

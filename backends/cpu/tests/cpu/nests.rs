//! Random functions that reach each kind of loop nest. The evaluator judges both the plan and its library.

use std::sync::atomic::{AtomicUsize, Ordering};

use coco::evaluate::Tensor;
use coco::spec::{Key, Spec};
use coco::{Accumulator, Bag, Eval, Expr, Function, Group, Index, Instr, Result, Role, Type, Work};
use fastrand::Rng;
use harness::{Attention, TOLERANCE, check_seeds, compare_planned};

type Case = (Function, Vec<Vec<Tensor>>, f64);

pub fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

/// Small whole numbers, whose sums are exact in any order.
pub fn values(random: &mut Rng, ty: Type, shape: &[i64]) -> Tensor {
    Tensor::from_f64(
        ty,
        shape,
        (0..shape.iter().product()).map(|_| random.i32(if ty.is_unsigned() { 0..4 } else { -2..3 }).into()),
    )
}

fn parse(random: &mut Rng, text: &str) -> Function {
    let mut function: Function = text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"));
    for bag in function.bags.iter_mut().filter(|bag| bag.constant().is_some()) {
        bag.role = Role::Constant(values(random, bag.ty, &[bag.elements().fixed().unwrap()]).data);
    }
    function
}

/// This machine's instructions or Arm's, in any width of vector, with caches that small tensors overflow.
fn spec(random: &mut Rng) -> Result<Spec> {
    let ((bits, registers), cache) = (pick(random, &[(512, 32), (256, 16), (128, 32)]), pick(random, &[8192, 32768]));
    let native = harness::spec(if random.u8(..6) == 0 { "neoverse-v2" } else { "native" });
    let entries = [
        (Key::VectorBits, bits.min(native.vector_bits().into())),
        (Key::VectorRegisters, registers),
        (Key::L1CacheBytes, 1024),
        (Key::L2CacheBytes, cache),
        (Key::L3CacheBytes, 2 * cache),
    ];
    let spec = entries.into_iter().try_fold(native, |spec, (key, value)| spec.with(key, value))?;
    if random.u8(..4) == 0 { spec.with(Key::PanelElements, 32) } else { Ok(spec) }
}

/// Checks the cases, and that at least one in eight has a Group of each kind.
fn check(seeds: std::ops::Range<u64>, case: fn(&mut Rng) -> Case, kinds: &[fn(&Group) -> bool]) {
    let (counts, least) = (Vec::from_iter(kinds.iter().map(|_| AtomicUsize::new(0))), seeds.clone().count() / 8);
    check_seeds(seeds, |seed| {
        let random = &mut Rng::with_seed(seed);
        let (function, runs, tolerance) = case(random);
        let planned = compare_planned(tolerance, &function, spec(random)?, 1 + seed as usize % 3, &runs)?;
        assert_eq!(planned.to_string().parse::<Function>()?.to_string(), planned.to_string());
        for (kind, count) in kinds.iter().zip(&counts) {
            let is_there = planned.body.iter().any(|instr| matches!(&instr.work, Work::Group(group) if kind(group)));
            count.fetch_add(is_there.into(), Ordering::Relaxed);
        }
        Ok(())
    });
    assert!(counts.iter().all(|count| count.load(Ordering::Relaxed) >= least), "{counts:?}");
}

/// Pointwise and dense convolutions, depthwise windows and pooling, with strides, padding and residual sums.
fn chain(random: &mut Rng) -> Case {
    let (batch, rows, is_open) = (pick(random, &[1, 1, 2]), pick(random, &[29, 40, 48]), random.u8(..3) == 0);
    let first = [pick(random, &[9, 16]), pick(random, &[3, 8])];
    let (mut height, [mut width, mut channels]) = (if is_open { "d0".into() } else { rows.to_string() }, first);
    let mut bags =
        format!("{} input x0: f32[{batch}, {height}, {width}, {channels}]", if is_open { "dim d0 0..999" } else { "" });
    let (mut body, layers, mut shapes) = (String::new(), random.usize(2..5), vec![(height.clone(), width, channels)]);
    for n in 1..=layers {
        let kind = if n == 1 { random.u8(..2) } else { random.u8(..5) };
        let size = if kind == 0 { 1 } else { pick(random, &[2, 3, 3, 5]) };
        let (stride, dilation) = (if n == 2 { pick(random, &[1, 2]) } else { 1 }, pick(random, &[1, 1, 1, 2]));
        let pad = random.i64(0..=(size - 1) * dilation);
        let [row, column] = [(1, 4), (2, 5)].map(|(axis, tap)| format!("{stride}*i{axis} + {dilation}*i{tap} - {pad}"));
        let (inputs, input) = (channels, n - 1);
        let load = |channel: &str| {
            format!("x{input}[i0, {row}, {column}, {channel} if {row} in {height} if {column} in {width}]")
        };
        let (depth, weights, update) = match kind {
            0 | 1 => {
                channels = pick(random, &[8, 24, 32]);
                (
                    inputs,
                    format!("{size}, {size}, {inputs}, {channels}"),
                    format!("acc0 + {} * w{n}[i4, i5, i6, i3]", load("i6")),
                )
            }
            2 | 3 => (1, format!("{size}, {size}, {inputs}"), format!("acc0 + {} * w{n}[i4, i5, i3]", load("i3"))),
            _ => (1, "1".into(), format!("max(acc0, {})", load("i3"))),
        };
        if stride > 1 {
            (height, width) = (format!("div({height} + 1, 2)"), (width + 1) / 2);
        }
        shapes.push((height.clone(), width, channels));
        let residual = shapes[..n].iter().position(|shape| *shape == shapes[n]).filter(|_| random.bool());
        let role = if n == layers || random.u8(..8) == 0 { "output" } else { "temp" };
        bags += &format!(" const w{n}: f32[{weights}] {role} x{n}: f32[{batch}, {height}, {width}, {channels}]");
        body += &format!(
            "eval x{n} reduce [{size}, {size}, {depth}] {{ acc0 = 0.0  acc0 <- {update}  yield min(max(acc0, -3.0), 4.0) {} }}\n",
            residual.map_or(String::new(), |earlier| format!("+ x{earlier}")),
        );
    }
    let heights = if is_open { vec![rows, 1, 0] } else { vec![rows] };
    let runs =
        heights.into_iter().map(|rows| vec![values(random, Type::F32, &[batch, rows, first[0], first[1]])]).collect();
    (parse(random, &format!("{bags}\n{body}")), runs, TOLERANCE)
}

/// A chain that is planned for the least memory. Some end in a sum over their pixels.
fn stream(random: &mut Rng) -> Case {
    let (function, runs, tolerance) = chain(random);
    let mut function = Function { spec: Spec::default().with(Key::ArenaBytes, 0).unwrap(), ..function };
    if random.bool() {
        let last = function.outputs.last().unwrap().bag;
        let [batch, height, width, channels] = function[last].shape.clone().try_into().unwrap();
        let sums = function.add_bag(Bag::new(Type::F32, vec![batch, channels], Role::Output));
        (function[last].role, function.outputs.last_mut().unwrap().bag) = (Role::Temporary, sums);
        let ([from, into], sum) = ([last, sums].map(|bag| function.add_whole(bag)), Expr::acc(0, Type::F32));
        let update = sum.clone() + function.load(from, [0, 2, 3, 1].map(Index::axis).into());
        let accumulators = vec![Accumulator { init: Expr::number(Type::F32, 1.0), update }];
        let eval = Eval::new(&function, into, -sum).reducing(vec![height, width], accumulators);
        function.body.push(Instr { work: Work::Eval(eval), nodes: Vec::new() });
    }
    (function, runs, tolerance)
}

/// A deep product of floats or bytes with a bias, or a deep maximum.
fn reduction(random: &mut Rng) -> Case {
    // The first two kinds are split and blocked for nearly any processor.
    let [rows, columns, depths]: [&[i64]; 3] = match random.u8(..4) {
        0 => [&[2, 5], &[16, 24], &[4099, 6000]],
        1 => [&[40, 61], &[64, 100], &[1024, 1030]],
        _ => [&[1, 7, 40, 61], &[1, 3, 24, 64, 100, 150], &[96, 200, 515, 1024]],
    };
    let ([rows, columns, depth], is_open) = ([rows, columns, depths].map(|it| pick(random, it)), random.u8(..3) == 0);
    let (ty, sum, weight) =
        pick(random, &[(Type::F32, "f32", "f32"), (Type::F32, "f32", "f32"), (Type::U8, "i32", "i8")]);
    let (dims, height) = if is_open { ("dim d0 0..999", "d0".into()) } else { ("", rows.to_string()) };
    let update = match random.u8(..8) {
        0 => format!("max(acc0, cast.{sum}(x[i0, i2]) + cast.{sum}(w[i1, i2]))"),
        _ => format!("acc0 + cast.{sum}(x[i0, i2]) * cast.{sum}(w[i1, i2])"),
    };
    let text = format!(
        "{dims} input x: {ty}[{height}, {depth}]  const w: {weight}[{columns}, {depth}]  const bias: {sum}[{columns}]
         output y: {sum}[{height}, {columns}]
         eval y reduce [{depth}] {{ acc0 = bias[i1]  acc0 <- {update}  yield max(acc0, bias[i1]) }}"
    );
    let heights = if is_open { vec![rows, 1, 0, 2] } else { vec![rows] };
    (parse(random, &text), heights.into_iter().map(|rows| vec![values(random, ty, &[rows, depth])]).collect(), 0.0)
}

fn attention(random: &mut Rng) -> Case {
    let mut attention = Attention::random(random);
    if random.u8(..3) == 0 {
        attention.extents[2] = pick(random, &[1, 1, 3]);
    }
    // The model rounds its shares to 11 bits, and the nest does not.
    (attention.function(), attention.runs(random), if attention.ty == Type::F16 { 2e-3 } else { 1e-5 })
}

fn check_chains(seeds: std::ops::Range<u64>) {
    check(seeds, chain, &[|group| group.slides]);
}

fn check_reductions(seeds: std::ops::Range<u64>) {
    let is_version =
        |group: &Group| group.tiles.last().is_some_and(|test| test.fixed().is_none()) && group.loops.is_empty();
    let is_split = |group: &Group| group.evals.len() == 1 && group.tiles[0].fixed().is_some();
    check(seeds, reduction, &[|group| !group.loops.is_empty(), is_split, is_version]);
}

fn check_attentions(seeds: std::ops::Range<u64>) {
    let skips = |group: &Group| !group.loops.is_empty() && group.evals.iter().any(|eval| eval.condition.is_some());
    check(seeds, attention, &[skips, |group| group.evals.iter().any(|eval| eval.is_fallback())]);
}

#[test]
fn chains_slide_over_their_halos() {
    check_chains(0..24);
}

#[test]
fn reductions_are_blocked_split_and_versioned() {
    check_reductions(0..40);
}

#[test]
fn attention_runs_through_its_blocks_or_splits_them_and_skips_hidden_ones() {
    check_attentions(0..32);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_nests_agree_with_the_evaluator() {
    check_chains(24..200);
    check_reductions(40..300);
    check_attentions(32..200);
}

#[test]
fn line_buffers() {
    check(
        0..48,
        stream,
        &[|group| group.tiles.is_empty(), |group| group.loops.first().is_some_and(|it| it.evals.start > 0)],
    );
}

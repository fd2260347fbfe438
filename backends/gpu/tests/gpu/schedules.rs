//! Random products and reductions, in any of the tiles that fit, against the evaluator.

use coco::evaluate::Tensor;
use coco::{ErrorKind, Function, Result, Role, Type};
use fastrand::Rng;

use harness::{TOLERANCE, check_seeds, compare, compare_within, gpu_spec};
use modelc_compiler::{Numerics, Options};

/// Small whole numbers, whose sums are exact in every type and order, `tf32` included.
fn values(random: &mut Rng, ty: Type, shape: &[i64]) -> Tensor {
    let least = if ty.is_unsigned() { 0 } else { -8 };
    Tensor::from_f64(ty, shape, (0..shape.iter().product()).map(|_| random.i32(least..8).into()))
}

/// The extent of each run. An open one is also 0 and 1, whatever the schedule was sized for.
fn extents(usual: i64, is_open: bool) -> Vec<i64> {
    if is_open { vec![usual, 0, 1] } else { vec![usual] }
}

fn product(random: &mut Rng) -> (String, Vec<Vec<Tensor>>) {
    let mut pick = |items: &[i64]| items[random.usize(..items.len())];
    let [batch, rows, columns] = [pick(&[1, 1, 3]), pick(&[1, 4, 16, 37, 64]), pick(&[1, 5, 24, 32, 70])];
    let (depth, kind) = (pick(&[4, 7, 16, 40, 144, 530, 1024]), pick(&[0, 0, 1, 1, 2, 3, 4, 5]));
    let [first, second, sum] = match kind {
        0 => [Type::F32; 3],
        1 => [Type::F16, Type::F16, Type::F32],
        2 => [Type::I8, Type::I8, Type::I32],
        3 => [Type::U8, Type::I8, Type::I32],
        4 => [Type::U8, Type::U8, Type::I32],
        _ => [Type::I16, Type::I8, Type::I32],
    };
    let (open, turned) = (pick(&[0, 0, 1, 2]), pick(&[0, 1]) == 1);
    let [down, deep] =
        [(1, rows), (2, depth)].map(|(axis, extent)| if open == axis { "d0".into() } else { extent.to_string() });
    let (shape, place) =
        if turned { (format!("{deep}, {columns}"), "i3, i2") } else { (format!("{columns}, {deep}"), "i2, i3") };
    let text = format!(
        "{dims}
         input a: {first}[{batch}, {down}, {deep}]  input b: {second}[{batch}, {shape}]  const bias: {sum}[{columns}]
         output y: {sum}[{batch}, {down}, {columns}]
         eval y reduce [{deep}] {{
             acc0 = bias[i2]
             acc0 <- acc0 + cast.{sum}(a[i0, i1, i3]) * cast.{sum}(b[i0, {place}])
             yield max(acc0, bias[i2])
         }}",
        dims = if open > 0 { "dim d0 0..9999" } else { "" },
    );
    let mut runs = Vec::new();
    for rows in extents(rows, open == 1) {
        for depth in extents(depth, open == 2) {
            let second_shape = if turned { [batch, depth, columns] } else { [batch, columns, depth] };
            runs.push(vec![values(random, first, &[batch, rows, depth]), values(random, second, &second_shape)]);
        }
    }
    (text, runs)
}

/// A deep product with narrow weights and few results, which blocks may share, and then perhaps a maximum along its rows.
fn projection(random: &mut Rng) -> (String, Vec<Vec<Tensor>>) {
    let mut pick = |items: &[i64]| items[random.usize(..items.len())];
    let [rows, columns, blocks] = [pick(&[1, 3, 20, 49]), pick(&[5, 32, 70]), pick(&[3, 18, 96, 256])];
    let (ty, weight) = [
        (Type::F32, "cast.f32(w[i1, i2, i3])"),
        (Type::F16, "cast.f32(w[i1, i2, i3])"),
        (Type::U8, "cast.f32(and(shr(w[i1, i2, div(i3, 2)], cast.u8(index(4*mod(i3, 2)))), 15:u8))"),
    ][pick(&[0, 1, 2]) as usize];
    let (is_open, bytes) = (pick(&[0, 0, 1]) == 1, if ty == Type::U8 { 16 } else { 32 });
    let (dims, down) = if is_open { ("dim d0 0..9999", "d0".into()) } else { ("", rows.to_string()) };
    let text = format!(
        "{dims}
         input x: f32[{down}, {blocks}, 32]  const w: {ty}[{columns}, {blocks}, {bytes}]  const bias: f32[{columns}]
         output y: f32[{down}, {columns}]  temp t: f32[{down}, {columns}]  temp top: f32[{down}]
         eval t reduce [{blocks}, 32] {{ acc0 = bias[i1]  acc0 <- acc0 + x[i0, i2, i3] * {weight}  yield max(acc0, 0.0) }}
         eval top reduce [{columns}] {{ acc0 = 0.0  acc0 <- max(acc0, t[i0, i1])  yield acc0 }}
         eval y = t - {}",
        ["1.0", "top[i0]"][pick(&[0, 1]) as usize]
    );
    (
        text,
        extents(rows, is_open).into_iter().map(|rows| vec![values(random, Type::F32, &[rows, blocks, 32])]).collect(),
    )
}

/// Two padded convolutions of one image, which run side by side. The second has its own window and layout.
fn convolutions(random: &mut Rng) -> (String, Vec<Vec<Tensor>>) {
    let mut pick = |items: &[i64]| items[random.usize(..items.len())];
    let [height, width, channels] = [pick(&[4, 9]), pick(&[5, 14]), pick(&[3, 4, 10, 32])];
    let [first, second, taps] = [pick(&[4, 24, 70]), pick(&[5, 32]), pick(&[2, 5])];
    let (ty, sum) = [(Type::F32, Type::F32), (Type::F16, Type::F32), (Type::I8, Type::I32)][pick(&[0, 1, 2]) as usize];
    let is_open = pick(&[0, 0, 1]) == 1;
    let (dims, down) = if is_open { ("dim d0 0..9999", "d0".into()) } else { ("", height.to_string()) };
    let text = format!(
        "{dims}
         input x: {ty}[{width}, {down}, {channels}]  input r: {sum}[{width}, {down}, {first}]
         const a: {ty}[{first}, 3, 3, {channels}]  const b: {ty}[{second}, {taps}, {channels}]
         output y: {sum}[{width}, {down}, {first}]  output z: {sum}[{second}, {width}, {down}]
         eval y reduce [3, 3, {channels}] {{
             acc0 = 0:{sum}
             %0 = x[i0 + i3 - 1, i1 + i4 - 1, i5 if i0 + i3 - 1 in {width} if i1 + i4 - 1 in {down}]
             acc0 <- acc0 + cast.{sum}(%0) * cast.{sum}(a[i2, i3, i4, i5])
             yield acc0 + r[i0, i1, i2]
         }}
         eval z reduce [{taps}, {channels}] {{
             acc0 = 0:{sum}
             acc0 <- acc0 + cast.{sum}(x[i1 + i3, i2, i4 if i1 + i3 in {width}]) * cast.{sum}(b[i0, i3, i4])
             yield acc0
         }}"
    );
    let run =
        |height| vec![values(random, ty, &[width, height, channels]), values(random, sum, &[width, height, first])];
    (text, extents(height, is_open).into_iter().map(run).collect())
}

/// A sum or a maximum along the middle axis, which the same kernel may then take off each element.
fn reduction(random: &mut Rng) -> (String, Vec<Vec<Tensor>>) {
    let mut pick = |items: &[i64]| items[random.usize(..items.len())];
    let [outer, length, inner] = [pick(&[1, 3, 40]), pick(&[2, 33, 128, 700, 3001]), pick(&[1, 1, 3, 16])];
    let length = if outer * inner < 9 { pick(&[length, 65536, 70001]) } else { length };
    let ty = [Type::F32, Type::F32, Type::F64, Type::I32, Type::I64, Type::I8][pick(&[0, 1, 2, 3, 4, 5]) as usize];
    let (op, is_open) = (["add", "max"][pick(&[0, 1]) as usize], pick(&[0, 0, 1]) == 1);
    let (dims, long) = if is_open { ("dim d0 0..99999", "d0".into()) } else { ("", length.to_string()) };
    let text = format!(
        "{dims}
         input x: {ty}[{outer}, {long}, {inner}]  output y: {ty}[{outer}, {long}, {inner}]
         temp all: {ty}[{outer}, {inner}]
         eval all reduce [{long}] {{
             acc0 = 1:{ty}
             acc0 <- {op}(acc0, x[i0, i2, i1])
             yield acc0
         }}
         eval y = x - all[i0, i2]"
    );
    (
        text,
        extents(length, is_open).into_iter().map(|length| vec![values(random, ty, &[outer, length, inner])]).collect(),
    )
}

fn check(seed: u64) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let (text, runs) = [reduction, product, convolutions, product, projection][seed as usize % 5](random);
    let mut function: Function = text.parse().unwrap();
    for bag in function.bags.iter_mut().filter(|bag| bag.constant().is_some()) {
        bag.role = Role::Constant(values(random, bag.ty, &[bag.elements().fixed().unwrap()]).data);
    }
    let numerics = if random.bool() { Numerics::Relaxed } else { Numerics::Standard };
    let options = Options::default()
        .numerics(numerics)
        .plugin_argument(format!("gpu:choice={}", random.u32(..) >> random.u32(16..32)))
        .plugin_argument(format!("gpu:tensor-cores={}", random.u8(..4) > 0))
        .plugin_argument(format!("gpu:overlap={}", random.bool()));
    compare_within(TOLERANCE, options, &function, gpu_spec(random), &harness::default_pipeline(numerics), 1, &runs)
}

#[test]
fn every_tile_and_team_agrees_with_the_evaluator() {
    check_seeds(0..150, check);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_tiles_and_teams_agree_with_the_evaluator() {
    check_seeds(150..1000, check);
}

#[test]
fn a_sum_of_more_tensors_than_a_kernel_takes_is_split() {
    let inputs: String = (0..600).map(|n| format!("input x{n}: f32[2, 3] ")).collect();
    let mut terms: Vec<String> = (0..600).map(|n| format!("x{n}[i0, i1]")).collect();
    while terms.len() > 1 {
        terms = terms.chunks(2).map(|pair| format!("({})", pair.join(" + "))).collect();
    }
    let sum = &terms[0];
    let random = &mut Rng::with_seed(0);
    let runs = [(0..600).map(|_| values(random, Type::F32, &[2, 3])).collect()];
    let passes = harness::default_pipeline(Numerics::Standard);
    for work in [
        format!("output y: f32[2, 3] eval y = {sum}"),
        format!("output y: f32[2] eval y reduce [3] {{ acc0 = 0.0  acc0 <- max(acc0, {sum})  yield acc0 }}"),
    ] {
        let function: Function = format!("{inputs} {work}").parse().unwrap();
        compare(&function, gpu_spec(random), &passes, 1, &runs).unwrap();
        let error = compare(&function, gpu_spec(random), &passes.replace("split-wide,", ""), 1, &runs).unwrap_err();
        assert!(error.kind == ErrorKind::Unsupported && error.message.contains("`split-wide`"), "{error}");
    }
}

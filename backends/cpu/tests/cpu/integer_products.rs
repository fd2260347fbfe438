//! Random integer convolutions, whose sums must be exact with each kind of dot product.

use coco::evaluate::Tensor;
use coco::spec::{Key, Spec};
use coco::{Function, Result, Role, Type};
use fastrand::Rng;

use harness::{check_seeds, lower};
use modelc_compiler::Options;

/// Half of the values are the type's least or greatest, where a product that saturates would show.
pub fn values(random: &mut Rng, ty: Type, shape: &[i64]) -> Tensor {
    let (least, most) = ty.limits();
    let value = |_| [least, most, random.i128(least..=most), random.i128(least..=most)][random.usize(..4)] as f64;
    Tensor::from_f64(ty, shape, (0..shape.iter().product()).map(value))
}

/// A convolution as the importers write it, and its inputs.
fn convolution(seed: u64) -> (Function, Vec<Tensor>) {
    let random = &mut Rng::with_seed(seed);
    let mut pick = |items: &[i64]| items[random.usize(..items.len())];
    let [ty, weights] = [pick(&[0, 0, 1, 1, 2]), pick(&[0, 1, 1])].map(|n| [Type::U8, Type::I8, Type::I16][n as usize]);
    let (groups, depthwise) = (pick(&[1, 1, 1, 2]), pick(&[0, 0, 0, 1]) == 1);
    let (inputs, outputs) = (pick(&[1, 3, 4, 6, 17, 32]), pick(&[1, 3, 8, 17, 35, 64]));
    let (groups, inputs, outputs) = if depthwise { (outputs, 1, 1) } else { (groups, inputs, outputs) };
    let (size, stride, height, width) = (pick(&[1, 3, 3, 5]), pick(&[1, 1, 2]), pick(&[1, 4]), pick(&[2, 7, 19]));
    let [zero, weight_zero] = [ty, weights].map(|ty| pick(&[ty.limits().0 as i64, 0, 0, 5, ty.limits().1 as i64]));
    let (open, computed, varying) = (pick(&[0, 0, 1]) == 1, pick(&[0, 1]) == 1, pick(&[0, 0, 0, 1]) == 1);

    let (channels, results, pad) = (groups * inputs, groups * outputs, size / 2);
    let across = if open { "d0".into() } else { width.to_string() };
    let [row, column] = [(0, 3), (1, 4)].map(|(axis, tap)| format!("{stride}*i{axis} + i{tap} - {pad}"));
    let text = format!(
        r#"func "f" {{
            {dims}
            input x: {ty}[{height}, {across}, {channels}]
            input zero: {ty}[1]
            const w: {weights}[{results}, {size}, {size}, {inputs}]
            output y: i32[div({height} - 1, {stride}) + 1, div({across} - 1, {stride}) + 1, {results}]
            temp source: {ty}[{height}, {across}, {channels}]
            temp data: i32[{height}, {across}, {channels}]
            temp weights: i32[{results}, {size}, {size}, {inputs}]
            eval source = {source}
            eval data = cast.i32(source) - {zero}
            eval weights = cast.i32(w) - {weight_zero}:i32
            eval y reduce [{size}, {size}, {inputs}] {{
                acc0 = 0:i32
                acc0 <- acc0 + data[{place} if {row} in {height} if {column} in {across}] * weights[i2, i3, i4, i5]
                yield acc0 + 7:i32
            }}
        }}"#,
        place = format_args!("{row}, {column}, {inputs}*div(i2, {outputs}) + i5"),
        dims = if open { "dim d0 1..64" } else { "" },
        source = if computed { "not(x)" } else { "x" },
        zero = if varying { "cast.i32(zero[0])".into() } else { format!("{zero}:i32") },
    );
    let mut function: Function = text.parse().unwrap();
    let constant = function.bags.iter_mut().find(|bag| bag.constant().is_some()).unwrap();
    let stored = values(random, weights, &[results, size, size, inputs]).data;
    // Small weights may be summed in 16 bits.
    let shift = if seed % 5 < 2 { 2 } else { 0 };
    constant.role = Role::Constant(stored.iter().map(|&byte| (byte as i8 >> shift) as u8).collect());
    (function, vec![values(random, ty, &[height, width, channels]), values(random, ty, &[1])])
}

/// This machine's instructions, with and without its dot products of bytes, in each width of vector.
pub fn spec(seed: u64) -> Result<Spec> {
    let spec =
        harness::spec("native").retaining(|name| seed.is_multiple_of(2) || !name.contains("vnni") && name != "dotprod");
    let bits = spec.vector_bits().min([512, 512, 256, 128][seed as usize / 2 % 4]);
    spec.with(Key::VectorBits, bits as u64)
}

fn check(seed: u64) -> Result<()> {
    let (function, inputs) = convolution(seed);
    let left_out = ["pack-weights,", "narrow-products,", "fuse,"].get(seed as usize % 23).unwrap_or(&"nothing");
    let passes = harness::default_pipeline(Default::default()).replace(left_out, "");
    let passes = passes.replace("winograd", ["winograd", "winograd{points=4}"][usize::from(!seed.is_multiple_of(3))]);
    let runs = [inputs];
    harness::compare(&function, spec(seed)?, &passes, 2, &runs)?;
    let options = Options::default().plugin_argument(format!("gpu:tensor-cores={}", !seed.is_multiple_of(4)));
    let on_gpu = harness::gpu_spec(&mut Rng::with_seed(seed));
    harness::compare_within(harness::TOLERANCE, options, &function, on_gpu, &passes, 1, &runs)
        .map_err(|error| error.within("on a GPU"))
}

#[test]
fn sums_are_exact() {
    check_seeds(0..100, check);
}

#[test]
#[ignore = "takes a minute"]
fn many_more_sums_are_exact() {
    check_seeds(100..600, check);
}

/// Rows of bytes times constant weights, whose shape is the columns and the depth.
fn product(rows: i64, [columns, depth]: [i64; 2], weights: Tensor) -> Function {
    let text = format!(
        r#"func "f" {{
            input x: u8[{rows}, {depth}]
            const w: i8[{columns}, {depth}]
            output y: i32[{rows}, {columns}]
            eval y reduce [{depth}] {{
                acc0 = 0:i32
                acc0 <- acc0 + cast.i32(x[i0, i2]) * cast.i32(w[i1, i2])
                yield acc0
            }}
        }}"#
    );
    let mut function: Function = text.parse().unwrap();
    function.bags[1].role = Role::Constant(weights.data);
    function
}

#[test]
fn short_sums_are_exact_at_their_limit_and_declined_past_it() {
    let (sse, runs) = (harness::spec("x86-64-v2"), [vec![Tensor::from_f64(Type::U8, &[9, 32], [255.0; 9 * 32])]]);
    for (last, narrows) in [(32.0, true), (33.0, true), (33.0, false)] {
        let weights = (0..20 * 32).map(|n| if n == 639 { last } else { [-32.0, 32.0][n / 8 % 2] });
        let function = product(9, [20, 32], Tensor::from_f64(Type::I8, &[20, 32], weights));
        let passes = harness::default_pipeline(Default::default());
        let passes = if narrows { passes } else { passes.replace("narrow-products,", "") };
        let (world, _) = lower(&Options::default().pipeline(&passes), &function, sse.clone()).unwrap();
        assert_eq!(world.to_string().contains("dothalves"), last == 32.0);
        harness::compare(&function, spec(1).unwrap(), &passes, 1, &runs).unwrap();
    }
}

#[test]
fn winograd_is_exact_at_the_extremes_and_declines_what_could_overflow() {
    // The second overflows the transformed data, and the third the enlarged sum.
    for (ty, channels, count) in [(Type::U8, 33, 1), (Type::I16, 4, 0), (Type::U8, 2000, 0), (Type::U8, 1800, 1)] {
        let text = format!(
            r#"func "f" {{
                input x: {ty}[5, 7, {channels}]
                const w: i8[9, 3, 3, {channels}]
                output y: i32[3, 5, 9]
                eval y reduce [3, 3, {channels}] {{
                    acc0 = 0:i32
                    acc0 <- acc0 + cast.i32(x[i0 + i3, i1 + i4, i5]) * cast.i32(w[i2, i3, i4, i5])
                    yield acc0
                }}
            }}"#
        );
        let (mut function, random): (Function, _) = (text.parse().unwrap(), &mut Rng::with_seed(0));
        let mut weights = values(random, Type::I8, &[9, 3, 3, channels]).data.to_vec();
        weights[..9 * channels as usize].fill(0x80);
        function.bags[1].role = Role::Constant(weights.into());
        let shape = [5, 7, channels];
        let greatest = Tensor::from_f64(ty, &shape, (0..35 * channels).map(|_| ty.limits().1 as f64));
        let passes = harness::default_pipeline(Default::default()).replace("winograd", "winograd{points=4}");
        let (options, spec) = (Options::default().pipeline(passes.clone()), spec(1).unwrap());
        let (_, statistics) = lower(&options, &function, spec.clone()).unwrap();
        assert_eq!(statistics.counter("winograd-convolutions").unwrap_or(0), count, "{ty} by {channels}");
        harness::compare(&function, spec, &passes, 2, &[vec![greatest], vec![values(random, ty, &shape)]]).unwrap();
    }
}

#[test]
fn each_processor_gets_its_own_instruction() {
    let function = product(30, [48, 64], values(&mut Rng::with_seed(0), Type::I8, &[48, 64]));
    for (name, instruction, register) in [
        ("znver4", "vpdpbusd", "zmm"),
        ("alderlake", "{vex}\tvpdpbusd", "ymm"),
        ("x86-64-v4", "vpmaddwd", "zmm"),
        ("x86-64-v3", "vpmaddwd", "ymm"),
        ("x86-64-v2", "pmaddwd", "xmm"),
        ("neoverse-n1", "sdot", ".4s"),
        ("neoverse-v2", "smmla", ".4s"),
        ("apple-m4", "sdot", ".4s"),
        ("cortex-a53", "smlal", ".4s"),
    ] {
        let (world, _) = lower(&Options::default(), &function, harness::spec(name)).unwrap();
        let assembly = llvm::assembly(&world).unwrap();
        let count = assembly.lines().filter(|line| line.contains(instruction) && line.contains(register)).count();
        assert!(count >= 8, "{name} has {count} of {instruction}:\n{assembly}");
    }
}

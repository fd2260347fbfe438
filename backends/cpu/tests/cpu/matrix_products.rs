//! Random products on the matrix and `bf16` instructions. Arm's run under qemu. Those of x86-64 run in their plain
//! expansion, and as they are where this machine has them.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use coco::evaluate::Tensor;
use coco::spec::{Key, Spec};
use coco::{Function, Result, Role, Type};
use fastrand::Rng;
use harness::{check_seeds, compare_within, lower};
use modelc_compiler::{Numerics, Options};

use crate::integer_products;
use crate::nests::{self, pick};

type Case = (Function, Vec<Tensor>);

/// A convolution of `x` into `t`, and a product of that into `y`.
struct Layers<'a> {
    /// Of `x`, of the first weights, of `t`, of the second weights, and of the sums.
    types: [Type; 5],
    /// What padding holds, and what is subtracted from the data.
    zero: i64,
    /// What each layer makes of its sum.
    ends: [&'a str; 2],
    values: fn(&mut Rng, Type, &[i64]) -> Tensor,
}

impl Layers<'_> {
    fn case(&self, random: &mut Rng) -> Case {
        let Layers { types: [x, v, t, w, sum], zero, ends: [first, second], values } = *self;
        let inputs = pick(random, &[3, 18, 21, 32, 36, 64, 70, 256]);
        let [middle, outputs] = [(); 2].map(|()| pick(random, &[3, 8, 18, 32, 37, 64]));
        let (size, stride, height, width) = (
            pick(random, &[1, 1, 3]),
            pick(random, &[1, 1, 2]),
            pick(random, &[1, 3, 4]),
            pick(random, &[1, 7, 19, 45]),
        );
        let inputs = if size > 1 { inputs.min(36) } else { inputs };
        let (across, pad) = (if random.u8(..3) == 0 { "d0".into() } else { width.to_string() }, size / 2);
        let [row, column] = [(0, 3), (1, 4)].map(|(axis, tap)| format!("{stride}*i{axis} + i{tap} - {pad}"));
        let image = format!("div({height} - 1, {stride}) + 1, div({across} - 1, {stride}) + 1");
        let data = format!("x[{row}, {column}, i5 if {row} in {height} if {column} in {across} else {zero}]");
        let text = format!(
            "{dims}
             input x: {x}[{height}, {across}, {inputs}]
             const v: {v}[{middle}, {size}, {size}, {inputs}]  const w: {w}[{middle}, {outputs}]  const bias: {sum}[{outputs}]
             {role} t: {t}[{image}, {middle}]
             output y: {sum}[{image}, {outputs}]
             eval t reduce [{size}, {size}, {inputs}] {{
                acc0 = 1:{sum}
                acc0 <- acc0 + (cast.{sum}({data}) - {zero}:{sum}) * cast.{sum}(v[i2, i3, i4, i5])
                yield {first}
             }}
             eval y reduce [{middle}] {{
                acc0 = bias[i2]; acc0 <- acc0 + cast.{sum}(t[i0, i1, i3]) * cast.{sum}(w[i3, i2]); yield {second}
             }}",
            dims = if across == "d0" { "dim d0 1..64" } else { "" },
            role = pick(random, &["temp", "temp", "output"]),
        );
        let mut function: Function = text.parse().unwrap();
        for bag in function.bags.iter_mut().filter(|bag| bag.constant().is_some()) {
            bag.role = Role::Constant(values(random, bag.ty, &[bag.elements().fixed().unwrap()]).data);
        }
        (function, vec![values(random, x, &[height, width, inputs])])
    }
}

fn integers(random: &mut Rng) -> Case {
    let (ty, zero) = (pick(random, &[Type::U8, Type::I8]), pick(random, &[0, 0, 5]));
    let types = [ty, Type::I8, Type::U8, Type::I8, Type::I32];
    Layers { types, zero, ends: ["cast.u8(acc0)", "acc0"], values: integer_products::values }.case(random)
}

/// The factors are whole numbers that `bf16` holds, so rounding changes nothing.
fn floats(random: &mut Rng) -> Case {
    let ty = pick(random, &[Type::F32, Type::F32, Type::F32, Type::F16, Type::Bf16]);
    let ends = ["min(max(acc0, -9.0), 9.0)", pick(random, &["acc0", "acc0", "tanh(acc0 * 0.0078125)"])];
    Layers { types: [ty, ty, Type::F32, Type::F32, Type::F32], zero: 0, ends, values: nests::values }.case(random)
}

/// This machine's processor with the features, or an Arm core. Its caches may be so small that sums are cut into blocks.
fn spec(random: &mut Rng, features: &str) -> Result<Spec> {
    let spec = if features.is_empty() {
        harness::spec("neoverse-v2")
    } else {
        let (native, bits) = (harness::spec("native"), pick(random, &[512, 512, 512, 256]));
        let features = format!("{},{features}", native.features().join(","));
        native.with(Key::Features, features.as_str())?.with(Key::VectorBits, bits)?
    };
    let spec = if random.bool() { spec.with(Key::L1CacheBytes, 1024)?.with(Key::L2CacheBytes, 4096)? } else { spec };
    let spec = if random.u8(..4) == 0 { spec.with(Key::PanelElements, 16)? } else { spec };
    spec.with(Key::TileChoice, pick(random, &[0, 0, 0, 1, 2]))
}

/// Checks the cases, and that at least one in three has the statement or value whose text is `mark`.
fn check(seeds: Range<u64>, case: fn(&mut Rng) -> Case, features: &str, mark: &str) {
    let (marked, least) = (AtomicUsize::new(0), seeds.clone().count() / 3);
    check_seeds(seeds, |seed| {
        let random = &mut Rng::with_seed(seed);
        let ((function, inputs), spec) = (case(random), spec(random, features)?);
        let options = Options::default().numerics(Numerics::Relaxed);
        // Winograd's method would round.
        let (passes, runs) = (harness::default_pipeline(Numerics::Exact), [inputs]);
        if !lower(&options.clone().pipeline(&passes), &function, spec.clone())?.0.to_string().contains(mark) {
            return Ok(());
        }
        marked.fetch_add(1, Ordering::Relaxed);
        let compare = |passes: &str| compare_within(1e-6, options.clone(), &function, spec.clone(), passes, 2, &runs);
        if !features.is_empty() || seed.is_multiple_of(4) {
            compare(&passes.replace("world(", "world(expand-matrices,"))?;
        }
        compare(&passes).or_else(|error| {
            let is_absent = !features.is_empty() && error.message.contains("this machine lacks");
            is_absent.then_some(()).ok_or(error)
        })
    });
    assert!(marked.load(Ordering::Relaxed) >= least, "only {marked:?} cases have {mark}");
}

fn check_arm(seeds: Range<u64>) {
    check(seeds.clone(), integers, "", "products2x2");
    check(seeds, floats, "", "products2x2");
}

#[cfg(target_arch = "x86_64")]
fn check_x86_64(seeds: Range<u64>) {
    const AMX: &str = "amx-tile,amx-int8,amx-bf16";
    check(seeds.clone(), integers, AMX, "multiply u8");
    check(seeds.clone(), floats, AMX, "multiply bf16");
    check(seeds, floats, "avx512bf16,sse4a", "products1x1");
}

#[test]
fn arm_sums_are_exact() {
    check_arm(0..30);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn x86_64_sums_are_exact() {
    check_x86_64(0..30);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_sums_are_exact() {
    check_arm(30..250);
    #[cfg(target_arch = "x86_64")]
    check_x86_64(30..250);
}

fn product(rows: i64) -> Function {
    let text = format!(
        "input x: f32[{rows}, 512]  const v: f32[512, 256]  const w: f32[256, 512]
         temp t: f32[{rows}, 256]  output y: f32[{rows}, 512]
         eval t reduce [512] {{ acc0 = 0.0; acc0 <- acc0 + x[i0, i2] * v[i2, i1]; yield max(acc0, 0.0) }}
         eval y reduce [256] {{ acc0 = 0.0; acc0 <- acc0 + t[i0, i2] * w[i2, i1]; yield acc0 }}"
    );
    let mut function: Function = text.parse().unwrap();
    for bag in function.bags.iter_mut().filter(|bag| bag.constant().is_some()) {
        bag.role = Role::Constant(Tensor::from_f64(Type::F32, &[512, 256], vec![0.1; 512 * 256]).data);
    }
    function
}

#[test]
fn relaxed_products_halve_their_weights_where_that_is_faster() {
    for (target, rows, instruction, bytes) in [
        ("sapphirerapids+amx", 96, "tdpbf16ps", 2),
        ("znver4", 96, "vdpbf16ps", 2),
        ("neoverse-v2", 96, "bfmmla", 2),
        ("sapphirerapids", 96, "vfmadd", 4),
        ("apple-m4", 96, "fmla", 4),
        ("x86-64-v3", 96, "vfmadd", 4),
        ("x86-64-v3", 1, "vfmadd", 2),
    ] {
        let compile =
            |numerics| lower(&Options::default().numerics(numerics), &product(rows), harness::spec(target)).unwrap().0;
        let [standard, relaxed] = [Numerics::Standard, Numerics::Relaxed].map(compile);
        let sizes = [&standard, &relaxed].map(|world| world.program.weights.bytes / (2 * 512 * 256));
        assert_eq!(sizes, [4, bytes], "{target}");
        assert!(standard.kernels.iter().all(|kernel| !kernel.to_string().contains("bf16")), "{target}");
        assert!(llvm::assembly(&relaxed).unwrap().contains(instruction), "{target}");
    }
}

#[test]
fn a_kernel_configures_the_tiles_that_it_uses_and_releases_them() {
    let options = Options::default().numerics(Numerics::Relaxed);
    let assembly =
        llvm::assembly(&lower(&options, &product(96), harness::spec("sapphirerapids+amx")).unwrap().0).unwrap();
    let kernels: Vec<&str> = assembly.split(".Lfunc_end").filter(|text| text.contains("tdpbf16ps")).collect();
    assert!(!kernels.is_empty());
    for kernel in kernels {
        assert!(kernel.contains("ldtilecfg"), "{kernel}");
        assert_eq!(kernel.matches("tilerelease").count(), kernel.matches("\tret").count(), "{kernel}");
    }
}

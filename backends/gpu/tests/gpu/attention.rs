//! Random attentions, in any of the tiles that fit, against the evaluator.

use coco::evaluate::Tensor;
use coco::{Error, Function, Result, Type};
use fastrand::Rng;

use harness::{check_seeds, compare_within, gpu_spec, lower};
use modelc_compiler::{Numerics, Options};

/// `f16` and `tf32` round the exponentials to 11 bits, before they are normalised or after.
const ROUNDED: f64 = 2e-3;

struct Attention {
    ty: Type,
    /// Heads of keys, heads of queries for each, rows, keys, the depth of a query, and the columns of a value.
    extents: [i64; 6],
    is_open: bool,
    /// Whether a row that is masked whole gives zeros, and not NaNs.
    is_safe: bool,
    divides: bool,
}

impl Attention {
    fn random(random: &mut Rng) -> Attention {
        let choices: [&[i64]; 6] =
            [&[1, 3], &[1, 1, 2], &[4, 16, 37, 70], &[5, 32, 64, 77, 200], &[4, 10, 32, 64], &[4, 7, 32, 64, 128]];
        Attention {
            ty: if random.bool() { Type::F16 } else { Type::F32 },
            extents: choices.map(|items| items[random.usize(..items.len())]),
            is_open: random.u8(..4) == 0,
            is_safe: random.bool(),
            divides: random.bool(),
        }
    }

    fn function(&self) -> Function {
        let (ty, [heads, group, rows, keys, depth, columns]) = (self.ty, self.extents);
        let (dims, [rows, keys]) = match self.is_open {
            true => ("dim d0 0..99999  dim d1 0..99999", ["d0", "d1"].map(String::from)),
            false => ("", [rows, keys].map(|extent| extent.to_string())),
        };
        let (all, each) = (format!("{heads}, {group}, {rows}"), "[i0, i1, i2]");
        let (greatest, total) = match self.is_safe {
            true => ("select(lt(abs(acc0), inf), acc0, 0.0)", "max(acc0, 1.0)"),
            false => ("acc0", "acc0"),
        };
        let (total, op) = if self.divides { (total.into(), '/') } else { (format!("1.0 / {total}"), '*') };
        let text = format!(
            "{dims}
             input k: {ty}[{heads}, {keys}, {depth}]  input v: {ty}[{heads}, {keys}, {columns}]
             input q: {ty}[{all}, {depth}]  input mask: f32[{heads}, {rows}, {keys}]
             output y: f32[{all}, {columns}]
             temp s: f32[{all}, {keys}]  temp m: f32[{all}]  temp e: f32[{all}, {keys}]  temp t: f32[{all}]
             temp p: {ty}[{all}, {keys}]
             eval s reduce [{depth}] {{
                 acc0 = 0.0  acc0 <- acc0 + cast.f32(q[i0, i1, i2, i4]) * cast.f32(k[i0, i3, i4])
                 yield acc0 * 0.125 + mask[i0, i2, i3]
             }}
             eval m reduce [{keys}] {{ acc0 = -inf  acc0 <- max(acc0, s[i0, i1, i2, i3])  yield {greatest} }}
             eval e = exp(s - m{each})
             eval t reduce [{keys}] {{ acc0 = 0.0  acc0 <- acc0 + e[i0, i1, i2, i3]  yield {total} }}
             eval p = cast.{ty}(e {op} t{each})
             eval y reduce [{keys}] {{
                 acc0 = 0.0  acc0 <- acc0 + cast.f32(p[i0, i1, i2, i4]) * cast.f32(v[i0, i4, i3])  yield acc0
             }}"
        );
        text.parse().unwrap()
    }

    /// The mask has rows that start with hidden keys, of either kind, and rows that have nothing else, or an infinity or
    /// a NaN.
    fn inputs(&self, random: &mut Rng, rows: i64, keys: i64) -> Vec<Tensor> {
        let [heads, group, _, _, depth, columns] = self.extents;
        let mut small = |shape: &[i64]| {
            Tensor::from_f64(self.ty, shape, (0..shape.iter().product()).map(|_| random.i32(-3..4).into()))
        };
        let mut inputs =
            [&[heads, keys, depth][..], &[heads, keys, columns], &[heads, group, rows, depth]].map(&mut small).to_vec();
        let row = |_| {
            let (kind, end) = (random.u8(..12), random.i64(0..=keys));
            (0..keys).map(move |key| match kind {
                0 => f64::NEG_INFINITY,
                1 | 2 if key < end => f64::NEG_INFINITY,
                3 | 4 if key < end => f32::MIN.into(),
                5 if key == end => f64::INFINITY,
                6 if key == end => f64::NAN,
                7 => key as f64,
                _ => 0.0,
            })
        };
        inputs.push(Tensor::from_f64(Type::F32, &[heads, rows, keys], (0..heads * rows).flat_map(row)));
        inputs
    }
}

fn check(seed: u64) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let attention = Attention::random(random);
    let (function, [_, _, rows, keys, ..]) = (attention.function(), attention.extents);
    let sizes = [(rows, keys), (1, 1), (3, 0), (0, 3)];
    let sizes = &sizes[..if attention.is_open { 4 } else { 1 }];
    let runs: Vec<_> = sizes.iter().map(|&(rows, keys)| attention.inputs(random, rows, keys)).collect();
    let numerics = if random.u8(..3) == 0 { Numerics::Relaxed } else { Numerics::Standard };
    let options = Options::default()
        .numerics(numerics)
        .plugin_argument(format!("gpu:choice={}", random.u32(..) >> random.u32(22..32)))
        .plugin_argument(format!("gpu:tensor-cores={}", random.u8(..4) > 0))
        .plugin_argument(format!("gpu:overlap={}", random.bool()));
    let spec = gpu_spec(random);
    let (world, _) = lower(&options, &function, spec.clone())?;
    let names: Vec<&str> =
        world.kernels.iter().filter(|each| each.launch.is_some()).map(|each| &each.name[..]).collect();
    if !matches!(names[..], [name] if name.contains("attention")) {
        return Err(Error::bug(format!("the kernels are {names:?}\n{function}")));
    }
    let tolerance = if attention.ty == Type::F16 || numerics == Numerics::Relaxed { ROUNDED } else { 1e-5 };
    compare_within(tolerance, options, &function, spec, &harness::default_pipeline(numerics), 1, &runs)
}

#[test]
fn attention_is_one_kernel_that_agrees_with_the_evaluator() {
    check_seeds(0..40, check);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_attentions_agree_with_the_evaluator() {
    check_seeds(40..400, check);
}

//! Random products with weights in blocks of 2, 4 or 8 bits, in floats and in integers.

use coco::evaluate::Tensor;
use coco::{Function, Result, Role, Type};
use fastrand::Rng;
use harness::{check_seeds, lower};
use modelc_compiler::Options;

use crate::integer_products::{spec, values};

#[derive(Clone, Copy)]
struct Product {
    bits: i64,
    /// The columns, the blocks and the steps of each.
    shape: [i64; 3],
    /// `None` leaves them open.
    rows: Option<i64>,
    in_integers: bool,
    has_zeros: bool,
}

const USUAL: Product = Product { bits: 4, shape: [96, 6, 32], rows: None, in_integers: true, has_zeros: false };

impl Product {
    /// As the importers write it. `picked` looks rows of the same weights up, as an embedding does.
    fn function(self, random: &mut Rng) -> Function {
        let (Product { bits, shape: [columns, blocks, size], .. }, fields) = (self, 8 / self.bits);
        let (dims, rows) = self.rows.map_or(("dim d0 0..99", "d0".into()), |rows| ("", rows.to_string()));
        let code = |row: &str, step: &str, lookup: &str| {
            let byte = format!("w[{row}, div({step}, {fields}) {lookup}]");
            let shift = format!("cast.u8(index({bits}*mod({step}, {fields})))");
            if bits == 8 { byte } else { format!("and(shr({byte}, {shift}), {}:u8)", (1 << bits) - 1) }
        };
        let (own, picked) =
            (code("i1", &format!("{size}*i2 + i3"), ""), code("l0", "i1", &format!("with index(i0) * 2 in {columns}")));
        let zero = if self.has_zeros { "cast.i32(zeros[i1, i2])".into() } else { format!("{}:i32", 1 << (bits - 1)) };
        let term = match self.in_integers {
            true => format!(
                "cast.f32(cast.i32(x[i0, i2, i3]) * (cast.i32({own}) - {zero})) * (scales[i1, i2] * steps[i0, i2])"
            ),
            false => format!("wide[i0, i2, i3] * ((cast.f32({own}) - cast.f32({zero})) * scales[i1, i2])"),
        };
        let text = format!(
            "{dims} input x: i8[{rows}, {blocks}, {size}]  input steps: f32[{rows}, {blocks}]
             const w: u8[{columns}, {bytes}]  const zeros: u8[{columns}, {blocks}]  const scales: f32[{columns}, {blocks}]
             output y: f32[{rows}, {columns}]  output picked: u8[{half}, {depth}]  temp wide: f32[{rows}, {blocks}, {size}]
             eval wide = cast.f32(x) * steps[i0, i1]
             eval picked = {picked}
             eval y reduce [{blocks}, {size}] {{ acc0 = 1.0  acc0 <- acc0 + {term}  yield acc0 }}",
            bytes = blocks * size / fields,
            depth = blocks * size,
            half = (columns + 1) / 2,
        );
        let mut function: Function = text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"));
        for bag in function.bags.iter_mut().filter(|bag| bag.constant().is_some() && bag.ty == Type::U8) {
            bag.role = Role::Constant(values(random, bag.ty, &[bag.elements().constant()]).data);
        }
        function
    }
}

fn check(seed: u64) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let mut pick = |items: &[i64]| items[random.usize(..items.len())];
    let (rows, [is_open, in_floats, has_zeros]) = (pick(&[1, 3, 13]), [(); 3].map(|()| pick(&[0, 0, 1]) == 1));
    let shape @ [_, blocks, size] = [pick(&[1, 3, 19, 64, 100]), pick(&[1, 3, 8]), pick(&[4, 12, 16, 32, 32, 96])];
    let product = Product {
        bits: pick(&[2, 4, 4, 8]),
        shape,
        rows: (!is_open).then_some(rows),
        in_integers: !in_floats,
        has_zeros,
    };
    let function = product.function(random);
    let mut inputs = |rows: i64| {
        let steps = Tensor::from_f64(Type::F32, &[rows, blocks], (0..rows * blocks).map(|_| random.f64()));
        vec![values(random, Type::I8, &[rows, blocks, size]), steps]
    };
    let runs: Vec<_> = [rows, 1, 0][..if is_open { 3 } else { 1 }].iter().map(|&rows| inputs(rows)).collect();
    let left_out = ["pack-weights,", "narrow-products,"].get(seed as usize % 17).unwrap_or(&"nothing");
    let passes = harness::default_pipeline(Default::default()).replace(left_out, "");
    harness::compare(&function, spec(seed)?, &passes, 2, &runs)?;
    let on_gpu =
        seed.is_multiple_of(3).then(|| harness::compare(&function, harness::gpu_spec(random), &passes, 1, &runs));
    on_gpu.unwrap_or(Ok(())).map_err(|error| error.within("on a GPU"))
}

#[test]
fn products_agree_with_the_evaluator() {
    check_seeds(0..60, check);
}

#[test]
#[ignore = "takes a minute"]
fn many_more_products_agree_with_the_evaluator() {
    check_seeds(60..400, check);
}

#[test]
fn each_processor_gets_its_own_instruction() {
    for (name, instruction) in [
        ("znver4", "vpdpbusd"),
        ("alderlake", "vpdpbusd"),
        ("x86-64-v4", "vpmaddubsw"),
        ("x86-64-v3", "vpmaddubsw"),
        ("x86-64-v2", "pmaddubsw"),
        ("neoverse-n1", "sdot"),
    ] {
        for bits in [2, 4, 8] {
            let function = Product { bits, ..USUAL }.function(&mut Rng::with_seed(0));
            let assembly =
                llvm::assembly(&lower(&Options::default(), &function, harness::spec(name)).unwrap().0).unwrap();
            assert!(assembly.matches(instruction).count() >= 8, "{name} with {bits} bits:\n{assembly}");
        }
    }
}

#[test]
fn one_narrow_copy_serves_one_row_many_rows_and_lookups() {
    for (bits, in_integers) in [(2, true), (4, true), (4, false), (8, true), (8, false)] {
        let function = Product { bits, in_integers, ..USUAL }.function(&mut Rng::with_seed(0));
        let (world, _) = lower(&Options::default(), &function, harness::spec("x86-64-v3")).unwrap();
        assert_eq!(world.program.weights.bytes as i64, 96 * 6 * (32 * bits / 8 + 4), "{bits} bits");
    }
}

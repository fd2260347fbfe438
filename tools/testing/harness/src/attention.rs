//! Random attentions, as the importers write them.

use coco::evaluate::Tensor;
use coco::{Function, Type};
use fastrand::Rng;

pub struct Attention {
    pub ty: Type,
    /// Heads of keys, heads of queries for each, rows, keys, the depth of a query, and the columns of a value.
    pub extents: [i64; 6],
    pub is_open: bool,
    /// Whether a row that is masked whole gives zeros, and not NaNs.
    is_safe: bool,
    divides: bool,
    /// Whether NaNs among the shares become zeros.
    clears_nans: bool,
}

impl Attention {
    pub fn random(random: &mut Rng) -> Attention {
        let choices: [&[i64]; 6] =
            [&[1, 3], &[1, 1, 2], &[4, 16, 37, 70], &[5, 32, 64, 77, 200], &[4, 10, 32, 64], &[4, 7, 32, 64, 128]];
        Attention {
            ty: if random.bool() { Type::F16 } else { Type::F32 },
            extents: choices.map(|items| items[random.usize(..items.len())]),
            is_open: random.u8(..4) == 0,
            is_safe: random.bool(),
            divides: random.bool(),
            clears_nans: random.u8(..4) == 0,
        }
    }

    pub fn function(&self) -> Function {
        let (ty, [heads, group, rows, keys, depth, columns]) = (self.ty, self.extents);
        let (dims, [rows, keys]) = match self.is_open {
            true => ("dim d0 0..9999  dim d1 0..9999", ["d0", "d1"].map(String::from)),
            false => ("", [rows, keys].map(|extent| extent.to_string())),
        };
        let (all, each) = (format!("{heads}, {group}, {rows}"), "[i0, i1, i2]");
        let (greatest, total) = match self.is_safe {
            true => ("select(lt(abs(acc0), inf), acc0, 0.0)", "max(acc0, 1.0)"),
            false => ("acc0", "acc0"),
        };
        let (total, op) = if self.divides { (total.into(), '/') } else { (format!("1.0 / {total}"), '*') };
        let share = format!("(e {op} t{each})");
        let share = if self.clears_nans { format!("select(ne({share}, {share}), 0.0, {share})") } else { share };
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
             eval p = cast.{ty}({share})
             eval y reduce [{keys}] {{
                 acc0 = 0.0  acc0 <- acc0 + cast.f32(p[i0, i1, i2, i4]) * cast.f32(v[i0, i4, i3])  yield acc0
             }}"
        );
        text.parse().unwrap()
    }

    /// Open extents are also 1 and 0.
    pub fn runs(&self, random: &mut Rng) -> Vec<Vec<Tensor>> {
        let sizes = [(self.extents[2], self.extents[3]), (1, 1), (3, 0), (0, 3)];
        let sizes = &sizes[..if self.is_open { 4 } else { 1 }];
        sizes.iter().map(|&(rows, keys)| self.inputs(random, rows, keys)).collect()
    }

    /// The mask is causal, or has rows that start with hidden keys, of either kind, and rows that have nothing else, or an infinity or
    /// a NaN.
    fn inputs(&self, random: &mut Rng, rows: i64, keys: i64) -> Vec<Tensor> {
        let [heads, group, _, _, depth, columns] = self.extents;
        let mut small = |shape: &[i64]| {
            Tensor::from_f64(self.ty, shape, (0..shape.iter().product()).map(|_| random.i32(-3..4).into()))
        };
        let mut inputs =
            [&[heads, keys, depth][..], &[heads, keys, columns], &[heads, group, rows, depth]].map(&mut small).to_vec();
        let is_causal = random.u8(..3) == 0;
        let row = |row: i64| {
            let (kind, end) = (random.u8(..12), random.i64(0..=keys));
            (0..keys).map(move |key| match kind {
                _ if is_causal && key > row % rows => [f64::NEG_INFINITY, f32::MIN.into()][usize::from(kind % 2)],
                _ if is_causal => 0.0,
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

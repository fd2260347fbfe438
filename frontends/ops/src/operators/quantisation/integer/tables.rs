//! Tables that are filled at compile time: an entry for each byte, or 512 straight pieces for 16 bits.

use coco::expr::Form;
use coco::{Expr, Result, Scalar, Type};

use super::fixed_point::{low_bits, plus, shr};
use crate::graph::Graph;
use crate::graph::subscript::at;

/// The value of an expression that has no loads.
pub fn evaluated(expr: &Expr) -> Scalar {
    let folded = expr.rewrite(&mut |part| match part.form() {
        Form::Apply(op, operands) => {
            Expr::constant(op.apply(&operands.iter().filter_map(Expr::as_const).collect::<Vec<_>>()))
        }
        _ => part,
    });
    folded.as_const().expect("its leaves are constants")
}

/// The entry for the low byte of `key`, where `entry` gives that for each byte.
pub fn by_byte(graph: &mut Graph, key: Expr, entry: impl Fn(u8) -> Scalar) -> Result<Expr> {
    let table = graph.list(entry(0).ty(), &[256], (0..=255).map(entry))?;
    Ok(at!(table, key.cast(Type::U8)))
}

/// A function from 16 bits to 16 bits.
pub struct Pieces {
    /// The scale and the zero point of the operand.
    pub from: (f64, i64),
    pub into: (f64, i64),
    /// The type that the ends of the pieces are worked out in.
    pub precision: Type,
}

impl Pieces {
    const COUNT: i32 = 512;

    /// Each end moves by half of its piece's error at the middle.
    fn ends(&self, function: impl Fn(f64) -> f64) -> Vec<i16> {
        let round = |value: f64| Scalar::from_f64(self.precision, value).to_f64();
        let range = |(scale, zero): (f64, i64)| [-32768, 32767].map(|end| round(scale * (end - zero) as f64));
        let ([first, last], [least, most]) = (range(self.from), range(self.into));
        let (width, gain) = (round(last - first) / f64::from(Self::COUNT), round(65536.0 / round(most - least)));
        let (start, steps) = (|n: i32| round(first + round(f64::from(n) * width)), |x: f64| round(function(x) * gain));
        let end = |n: i32| {
            let (own, middle) = (steps(start(n)).round(), steps(round(start(n) + width / 2.0)).round());
            let chord = (round(steps(start(n + 1)) + own) / 2.0).round();
            own - ((chord - middle) / 2.0).round()
        };
        (0..Self::COUNT).map(end).chain([steps(last).round()]).map(|end| end as i16).collect()
    }

    /// Both `x` and the result are `I32` values that fit 16 bits.
    pub fn apply(&self, graph: &mut Graph, x: Expr, function: impl Fn(f64) -> f64) -> Result<Expr> {
        let ends = self.ends(function).into_iter().map(|end| Scalar::from_int(Type::I16, end.into()));
        let table = graph.list(Type::I16, &[(Self::COUNT + 1).into()], ends)?;
        let [start, end] = [256, 257].map(|middle| at!(table, plus(shr(x.clone(), 7), middle)));
        let rise = (end - start.clone()).cast(Type::I32) * low_bits(x, 7);
        Ok(start.cast(Type::I32) + shr(plus(rise, 64), 7))
    }
}

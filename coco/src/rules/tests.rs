use super::pattern::{Pattern, number};
use super::{Exprs, matcher, simplify, table};
use crate::expr::Form;
use crate::{Expr, Function, Op, Scalar, Type};

struct Random(fastrand::Rng);

impl Random {
    fn new() -> Random {
        Random(fastrand::Rng::with_seed(0))
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.0.usize(..items.len())].clone()
    }

    /// Mostly the values at which operations are special.
    fn scalar(&mut self, ty: Type) -> Scalar {
        let bits = self.0.u64(..);
        match self.pick(&[0, 1, 2, 3, 4, 5]) {
            0 => Scalar::from_bits(ty, bits),
            1 => number(self.pick(&[0.0, -0.0, 1.0, -1.0, 0.5, 2.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]), ty),
            2 => Scalar::from_int(ty, i128::from(bits % 19) - 9),
            3 => Scalar::from_bits(ty, (1_u64 << (bits % u64::from(ty.bits()))) - self.pick(&[0, 1])),
            4 => Scalar::from_f64(ty, self.pick(&[1.0, -1.0]) * 2_f64.powi((bits % 300) as i32 - 150)),
            _ => Scalar::from_f64(ty, (bits % 20000) as f64 / 33.0 - 300.0),
        }
    }
}

/// Unknowns are written as accumulators, and `values` gives each its bits.
fn evaluate(expr: &Expr, values: &impl Fn(usize, Type) -> Scalar) -> Scalar {
    match expr.form() {
        Form::Const(value) => *value,
        Form::Acc(n, ty) => values(*n, *ty),
        Form::Apply(op, operands) => op.apply(&operands.iter().map(|each| evaluate(each, values)).collect::<Vec<_>>()),
        _ => unreachable!(),
    }
}

fn assert_agree(before: &Expr, after: &Expr, zeros_are_free: bool, random: &mut Random, rule: &str) {
    for _ in 0..16 {
        let values = [(); 4].map(|()| Type::ALL.map(|ty| random.scalar(ty)));
        let [a, b] = [before, after].map(|expr| evaluate(expr, &|n, ty| values[n][ty as usize]));
        let alike =
            a.to_f64().is_nan() && b.to_f64().is_nan() || zeros_are_free && a.to_f64() == 0.0 && b.to_f64() == 0.0;
        assert!(a == b || a.ty() == b.ty() && alike, "{rule}: {before:?} gives {a}, but {after:?} gives {b}");
    }
}

/// An expression of type `ty` that the pattern may match. `types` has a few to choose from where that is open.
fn instance(pattern: &Pattern, ty: Type, types: &[Type], random: &mut Random) -> Option<Expr> {
    let (op, parts) = match *pattern {
        Pattern::Wildcard(_) if random.pick(&[0, 1, 2, 3, 4, 5]) == 0 => {
            return Some(Expr::constant(random.scalar(ty)));
        }
        Pattern::Wildcard(n) | Pattern::Varying(n) => return Some(Expr::acc(n, ty)),
        Pattern::Constant(_) => return Some(Expr::constant(random.scalar(ty))),
        Pattern::Number(value) => return Some(Expr::constant(number(value, ty))),
        Pattern::Apply(op, parts) => (op, parts),
        Pattern::Convert(kind, _, part) => (kind(ty), std::slice::from_ref(part)),
        Pattern::Fold(_) | Pattern::Call(..) => panic!("only a rule's result and condition compute"),
    };
    let types_of = |ty| (0..parts.len()).map(|n| if op == Op::Select && n == 0 { Type::Bool } else { ty }).collect();
    let options: Vec<Vec<Type>> = types.iter().map(|&each| types_of(each)).collect();
    let options: Vec<Vec<Type>> = options.into_iter().filter(|each| op.result(each) == Some(ty)).collect();
    let chosen = (!options.is_empty()).then(|| random.pick(&options))?;
    let operands = parts.iter().zip(chosen).map(|(part, ty)| instance(part, ty, types, random));
    Some(Expr::apply(op, operands.collect::<Option<Vec<_>>>()?))
}

fn frees_zeros(part: &Expr) -> bool {
    let Form::Apply(op, operands) = part.form() else { return false };
    let has_zero = operands.iter().any(|operand| operand.as_const().is_some_and(|value| value.to_f64() == 0.0));
    matches!(op, Op::Min | Op::Max) || matches!(op, Op::Add | Op::Sub | Op::Fma) && has_zero
}

#[test]
fn every_rule_is_exact() {
    let mut random = Random::new();
    for rule in table::rules() {
        let wanted = if matches!(rule.before, Pattern::Convert(..)) { 3000 } else { 200 };
        let mut fired = 0;
        for _ in 0..200_000 {
            let ty = random.pick(&Type::ALL);
            let Some(before) = instance(&rule.before, ty, &Type::ALL, &mut random) else { continue };
            let Form::Apply(op, operands) = before.form() else { unreachable!() };
            let Some(after) = matcher::rewrite(&rule, &mut Exprs, *op, operands) else { continue };
            let zeros_are_free = before.parts().into_iter().any(frees_zeros);
            assert_agree(&before, &after, zeros_are_free, &mut random, rule.text);
            fired += 1;
            if fired == wanted {
                break;
            }
        }
        assert_eq!(fired, wanted, "{} applies too seldom to be tested", rule.text);
    }
}

#[test]
fn rules_together_settle_and_keep_values() {
    let mut random = Random::new();
    for _ in 0..3000 {
        let ty = random.pick(&[Type::I64, Type::I64, Type::I8, Type::U8]);
        let mut parts = vec![Expr::acc(0, ty), Expr::acc(1, ty)];
        for _ in 0..8 {
            use Op::*;
            let op = random
                .pick(&[Add, Add, Add, Sub, Sub, Mul, Mul, Neg, Min, Max, And, Xor, Shr, Div, FloorDiv, FloorMod]);
            let choices = [Expr::constant(random.scalar(ty)), random.pick(&parts), parts[parts.len() - 1].clone()];
            parts.push(Expr::apply(op, (0..op.arity()).map(|_| random.pick(&choices)).collect::<Vec<_>>()));
        }
        let (before, after) = (&parts[9], simplify(&parts[9]));
        assert_agree(before, &after, false, &mut random, "together");
        assert_eq!(simplify(&after), after);
    }
}

#[test]
fn forms_are_as_promised() {
    let parse = |text: &str| {
        let text = format!(
            "input a: i64[] input b: i64[] input x: f32[] input q: i8[] copy a -> b copy x -> q eval a = {text}"
        );
        text.parse::<Function>().unwrap().body[2].evals()[0].value.clone()
    };
    for (before, after) in [
        ("4 * (2 + a) + (b - 3) * 2", "a * 4 + b * 2 + 2"),
        ("(a + 7) - (a + 3)", "4"),
        ("floordiv(a, 8) + floormod(b, 4)", "shr(a, 3) + and(b, 3)"),
        ("x / 4.0 + 0.0", "x * 0.25"),
        ("x / 3.0 * 0.0", "x / 3.0 * 0.0"),
        ("max(min(max(min(x, inf), -1.0), 6.0), 0.0)", "min(max(x, 0.0), 6.0)"),
        ("cast.i8(cast.f32(q))", "q"),
        ("cast.f32(cast.f16(x))", "cast.f32(cast.f16(x))"),
        ("select(lt(1, 2), x, 0.0)", "x"),
        ("q + 100:i8 + 27:i8", "q + 127:i8"),
        // The overflow flag stops the rule.
        ("q + 100:i8 + 28:i8", "q + 100:i8 + 28:i8"),
    ] {
        assert_eq!(simplify(&parse(before)), parse(after), "{before}");
    }
}

//! Matches one rule against one operation, and builds what replaces it.

use super::pattern::{CONSTANTS, Pattern, Rule, WILDCARDS, number};
use super::{Terms, apply};
use crate::{Op, Scalar, Type};

/// What replaces the operation, if the rule applies.
pub(super) fn rewrite<T: Terms>(rule: &Rule, terms: &mut T, op: Op, operands: &[T::Term]) -> Option<T::Term> {
    let ty = terms.element(operands.last()?);
    (rule.types)(ty).then_some(())?;
    let mut state = State::<T> { wildcards: Default::default(), constants: [None; CONSTANTS], ty, overflow: false };
    state.match_operation(terms, &rule.before, op, operands).then_some(())?;
    rule.condition.is_none_or(|condition| state.fold(terms, &condition).bits() != 0).then_some(())?;
    state.try_folds(terms, &rule.after);
    (!state.overflow).then_some(())?;
    if matches!(rule.after, Pattern::Number(_)) && matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le) {
        state.ty = Type::Bool;
    }
    Some(state.build(terms, &rule.after, &operands[0]))
}

struct State<T: Terms> {
    wildcards: [Option<T::Term>; WILDCARDS],
    constants: [Option<Scalar>; CONSTANTS],
    /// The type of the rule's numbers.
    ty: Type,
    /// Whether folding has overflowed a signed type.
    overflow: bool,
}

/// Binds an unbound slot, or checks that a bound one has this value.
fn bind<V: Clone + PartialEq>(slot: &mut Option<V>, value: &V) -> bool {
    match slot {
        Some(bound) => bound == value,
        None => slot.replace(value.clone()).is_none(),
    }
}

impl<T: Terms> State<T> {
    fn match_term(&mut self, terms: &T, pattern: &Pattern, term: &T::Term) -> bool {
        match *pattern {
            Pattern::Wildcard(n) => bind(&mut self.wildcards[n], term),
            Pattern::Varying(n) => terms.as_constant(term).is_none() && bind(&mut self.wildcards[n], term),
            Pattern::Constant(n) => terms.as_constant(term).is_some_and(|value| bind(&mut self.constants[n], &value)),
            Pattern::Number(wanted) => terms.as_constant(term).is_some_and(|value| value == number(wanted, value.ty())),
            _ => terms.as_operation(term).is_some_and(|(op, parts)| self.match_operation(terms, pattern, op, parts)),
        }
    }

    fn match_operation(&mut self, terms: &T, pattern: &Pattern, op: Op, operands: &[T::Term]) -> bool {
        match (*pattern, op) {
            (Pattern::Apply(wanted, parts), _) => {
                wanted == op && parts.iter().zip(operands).all(|(part, term)| self.match_term(terms, part, term))
            }
            (Pattern::Convert(kind, slot, part), Op::Cast(to) | Op::Bitcast(to)) if kind(to) == op => {
                bind(&mut self.constants[slot], &Scalar::zero(to)) && self.match_term(terms, part, &operands[0])
            }
            _ => false,
        }
    }

    fn wildcard(&self, n: usize) -> &T::Term {
        self.wildcards[n].as_ref().expect("a rule uses only what it binds")
    }

    fn constant(&self, n: usize) -> Scalar {
        self.constants[n].expect("a rule uses only what it binds")
    }

    fn fold(&mut self, terms: &T, pattern: &Pattern) -> Scalar {
        match *pattern {
            Pattern::Wildcard(n) | Pattern::Varying(n) => Scalar::zero(terms.element(self.wildcard(n))),
            Pattern::Constant(n) => self.constant(n),
            Pattern::Number(value) => number(value, self.ty),
            Pattern::Fold(inner) => self.fold(terms, inner),
            Pattern::Convert(kind, slot, inner) => kind(self.constant(slot).ty()).apply(&[self.fold(terms, inner)]),
            Pattern::Call(function, parts) => function(&self.fold_all(terms, parts)[..parts.len()]),
            Pattern::Apply(op, parts) => {
                let values = self.fold_all(terms, parts);
                let result = op.apply(&values[..parts.len()]);
                self.overflow |=
                    result.ty().is_signed() && unbounded(op, &values).is_some_and(|n| n != result.to_int());
                result
            }
        }
    }

    fn fold_all(&mut self, terms: &T, parts: &[Pattern]) -> [Scalar; 3] {
        std::array::from_fn(|n| parts.get(n).map_or(false.into(), |part| self.fold(terms, part)))
    }

    /// Evaluates the folds to set `overflow` before anything is built, so that a rejected rule leaves no terms behind.
    fn try_folds(&mut self, terms: &T, pattern: &Pattern) {
        match *pattern {
            Pattern::Fold(inner) => _ = self.fold(terms, inner),
            Pattern::Apply(_, parts) => parts.iter().for_each(|part| self.try_folds(terms, part)),
            Pattern::Convert(_, _, inner) => self.try_folds(terms, inner),
            _ => {}
        }
    }

    fn build(&mut self, terms: &mut T, pattern: &Pattern, like: &T::Term) -> T::Term {
        match *pattern {
            Pattern::Wildcard(n) | Pattern::Varying(n) => self.wildcard(n).clone(),
            Pattern::Apply(op, parts) => {
                let operands: [T::Term; 3] = std::array::from_fn(|n| {
                    parts.get(n).map_or_else(|| like.clone(), |part| self.build(terms, part, like))
                });
                apply(terms, op, &operands[..parts.len()])
            }
            Pattern::Convert(kind, slot, inner) => {
                let operand = self.build(terms, inner, like);
                apply(terms, kind(self.constant(slot).ty()), &[operand])
            }
            _ => {
                let value = self.fold(terms, pattern);
                terms.make_constant(value, like)
            }
        }
    }
}

/// The result without wrapping, for the operations that can overflow.
fn unbounded(op: Op, values: &[Scalar; 3]) -> Option<i128> {
    let (a, b) = (values[0].to_int(), values[1].to_int());
    match op {
        Op::Neg => Some(-a),
        Op::Abs => Some(a.abs()),
        Op::Add => Some(a + b),
        Op::Sub => Some(a - b),
        Op::Mul => Some(a * b),
        Op::Div | Op::FloorDiv if b == -1 => Some(-a),
        _ => None,
    }
}

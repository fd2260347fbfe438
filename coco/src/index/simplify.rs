//! Simplifies `div` and `mod`: first by identities that always hold, then by those that need the variables' ranges.

use super::memo::Memo;
use super::{Atom, Func, Index, Ranges, Term};

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.saturating_abs() } else { gcd(b, a.wrapping_rem(b)) }
}

impl Index {
    /// `(q, r)` such that the index is `q * divisor + r`, where `q` takes the terms that the divisor's leading term
    /// divides. A fixed divisor must be positive, and leaves a constant below it.
    fn long_division(&self, divisor: &Index) -> (Index, Index) {
        if let Some(divisor) = divisor.fixed() {
            let mut quotient = Index::from(self.constant.div_euclid(divisor));
            let mut rest = Index::from(self.constant.rem_euclid(divisor));
            for mut term in self.terms.iter().cloned() {
                if term.coefficient % divisor == 0 {
                    term.coefficient /= divisor;
                    quotient.terms.push(term);
                } else {
                    rest.terms.push(term);
                }
            }
            return (quotient, rest);
        }
        let leading = divisor.all_terms().max_by_key(|term| term.atoms.len()).expect("the divisor is not zero");
        let (mut quotient, mut rest) = (Index::ZERO, self.clone());
        let divide = |term: &Term| {
            let mut atoms = term.atoms.clone();
            for atom in &leading.atoms {
                atoms.remove(atoms.iter().position(|other| other == atom)?);
            }
            let coefficient = term.coefficient.checked_div(leading.coefficient)?;
            (term.coefficient % leading.coefficient == 0).then_some(Term { atoms, coefficient })
        };
        for _ in 0..2 * self.terms.len() {
            let Some(part) = rest.terms.iter().filter_map(divide).max_by_key(|term| term.atoms.len()) else { break };
            rest = rest - divisor * part.clone();
            quotient = quotient + part;
        }
        (quotient, rest)
    }

    /// The quotient, if the divisor divides the polynomial exactly.
    pub fn divide_exactly(&self, divisor: &Index) -> Option<Index> {
        if divisor.fixed().is_some_and(|divisor| divisor <= 0) {
            return None;
        }
        let (quotient, rest) = self.long_division(divisor);
        rest.is(0).then_some(quotient)
    }
}

/// Builds `a / b` or `a % b`. Afterwards a fixed divisor is above 1, shares no factor with all of the dividend's
/// coefficients, and divides none of them.
pub(super) fn divide(func: Func, a: Index, b: Index) -> Index {
    let quotient = func == Func::Div;
    let Some(divisor) = b.fixed() else {
        return match a.divide_exactly(&b) {
            Some(exact) if quotient => exact,
            Some(_) => Index::ZERO,
            None => Index::opaque(func, a, b),
        };
    };
    match divisor {
        0 if quotient => return Index::ZERO,
        0 => return a,
        ..0 if quotient => return -a / -b,
        ..0 => return -(-a % -b),
        _ => {}
    }
    let (whole, rest) = a.long_division(&b);
    let common = rest.terms.iter().fold(divisor, |common, term| gcd(common, term.coefficient));
    if common > 1 {
        let (inner, small) = rest.long_division(&common.into());
        return if quotient { whole + inner / (divisor / common) } else { inner % (divisor / common) * common + small };
    }
    if rest.fixed().is_some() {
        return if quotient { whole } else { rest };
    }
    for term in &rest.terms {
        let [Atom::Call(inner, args)] = &term.atoms[..] else { continue };
        let Some(by) = args[1].fixed() else { continue };
        let others = &rest - term.clone();
        match inner {
            Func::Div if quotient && term.coefficient == 1 && by.checked_mul(divisor).is_some() => {
                return whole + (&args[0] + others * by) / (by * divisor);
            }
            Func::Mod if !quotient && by % divisor == 0 => return (&args[0] * term.coefficient + others) % b,
            Func::Mod if quotient && by % divisor == 0 && term.coefficient == 1 && others.is(0) => {
                return whole + &args[0] / divisor % (by / divisor);
            }
            _ => {}
        }
    }
    if quotient { whole + Index::opaque(func, rest, b) } else { Index::opaque(func, rest, b) }
}

impl Ranges {
    /// An index with the same value throughout the ranges, and as few calls as can be found.
    pub fn simplify(&self, index: &Index) -> Index {
        thread_local!(static CALLS: Memo<(), Option<Index>> = Memo::default());
        let simple = index.map_atoms(&mut |atom| match atom {
            Atom::Var(_) => {
                let (low, high) = self.atom_bounds(atom);
                (low == high).then(|| low.into())
            }
            Atom::Call(func, args) => self.memoised(&CALLS, (), &atom.clone().into(), || {
                let simple = self.call(*func, self.simplify(&args[0]), self.simplify(&args[1]));
                (simple.as_atom() != Some(atom)).then_some(simple)
            }),
        });
        self.recombine(simple.unwrap_or_else(|| index.clone()))
    }

    pub fn simplify_all(&self, indices: &[Index]) -> Vec<Index> {
        indices.iter().map(|index| self.simplify(index)).collect()
    }

    fn call(&self, func: Func, a: Index, b: Index) -> Index {
        match func {
            Func::Min | Func::Max if self.nonnegative(&(&b - &a)) => [b, a][usize::from(func == Func::Min)].clone(),
            Func::Min | Func::Max if self.nonnegative(&(&a - &b)) => [a, b][usize::from(func == Func::Min)].clone(),
            Func::Div | Func::Mod if b.fixed().is_none_or(|divisor| divisor > 0) => self.divide(func, a, b),
            _ => Index::call(func, a, b),
        }
    }

    fn divide(&self, func: Func, a: Index, b: Index) -> Index {
        let quotient = func == Func::Div;
        let (whole, rest) = a.long_division(&b);
        let carry = b.fixed().map_or(0, |divisor| self.bounds(&rest).0.div_euclid(divisor));
        let reduced = &rest - &b * carry;
        if self.within(&reduced, &b) {
            return if quotient { whole + carry } else { reduced };
        }
        // With 0 <= small < g, (g*inner + small) / (g*c) is inner / c.
        let mut factors: Vec<i64> = match b.fixed() {
            Some(divisor) => rest.terms.iter().map(|term| gcd(term.coefficient, divisor)).collect(),
            None => Vec::new(),
        };
        factors.sort_unstable();
        for g in factors.into_iter().rev().filter(|g| *g > 1) {
            let (inner, small) = rest.long_division(&g.into());
            if self.within(&small, &g.into()) {
                let part = self.divide(func, inner, &b / g);
                return if quotient { whole + part } else { part * g + small };
            }
        }
        Index::call(func, a, b)
    }

    /// Cancels quotients against remainders, as in `4*div(x, 4) + mod(x, 4)`.
    fn recombine(&self, mut index: Index) -> Index {
        loop {
            let Some(smaller) = calls(&index).find_map(|atom| self.cancel(&index, atom)) else { return index };
            index = smaller;
        }
    }

    /// A smaller index without this call.
    fn cancel(&self, index: &Index, atom: &Atom) -> Option<Index> {
        let Atom::Call(func @ (Func::Div | Func::Mod), args) = atom else { return None };
        let ([x, c], (k, rest)) = (&**args, index.factor_out(atom));
        let smaller = |other: &Index| other.size() < index.size();
        if *func == Func::Div {
            return Some(rest + k.divide_exactly(c)? * (x - x % c)).filter(smaller);
        }
        let quotient = self.call(Func::Div, x.clone(), c.clone());
        let expanded = &rest + &k * (x - c * &quotient);
        // Take this form only if the quotient cancels entirely: a leftover one has looser bounds than the `mod`.
        if calls(&quotient).all(|call| calls(&expanded).all(|other| other != call)) && smaller(&expanded) {
            return Some(expanded);
        }
        calls(&rest).find_map(|next| match next {
            Atom::Call(Func::Mod, next_args) if next_args[0] == quotient => {
                let digits = self.call(Func::Mod, x.clone(), c * &next_args[1]);
                Some(&rest + &k * (digits - c * next.clone())).filter(smaller)
            }
            _ => None,
        })
    }
}

/// The calls that are not inside another.
fn calls(index: &Index) -> impl Iterator<Item = &Atom> {
    index.terms.iter().flat_map(|term| &term.atoms).filter(|atom| matches!(atom, Atom::Call(..)))
}

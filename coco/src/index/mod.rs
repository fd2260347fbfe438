//! Indices and extents: integer polynomials over variables and over quotient, remainder, minimum and maximum terms.
//!
//! Every [`Index`] is in one canonical form, so equal polynomials compare equal. What needs the variables' ranges,
//! such as cancelling a quotient against a remainder, is done by [`Ranges`].

pub mod map;
mod memo;
mod ranges;
mod simplify;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::sync::Arc;

pub use ranges::{Bounds, Ranges};
use smallvec::SmallVec;

/// A variable. The extent of each may depend on those before it in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Var {
    /// An open dimension of the function.
    Dim(usize),
    /// A coordinate of the enclosing Group's tile.
    Tile(usize),
    /// A coordinate of the Eval, object or box that holds the index.
    Axis(usize),
    /// A value that the load holding the index looks up.
    Lookup(usize),
}

/// The functions that are not polynomial. Division rounds down; `x / 0` is 0 and `x % 0` is `x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Func {
    Div,
    Mod,
    Min,
    Max,
}

impl Func {
    pub fn apply(self, a: i64, b: i64) -> i64 {
        match self {
            Func::Div if b == 0 => 0,
            Func::Div => a.wrapping_div(b) - i64::from(a.wrapping_rem(b) != 0 && (a < 0) != (b < 0)),
            Func::Mod => a.wrapping_sub(Func::Div.apply(a, b).wrapping_mul(b)),
            Func::Min => a.min(b),
            Func::Max => a.max(b),
        }
    }
}

/// A factor of a term.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Var(Var),
    Call(Func, Arc<[Index; 2]>),
}

/// A coefficient other than zero, times at least one atom. The atoms are sorted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    pub atoms: SmallVec<[Atom; 1]>,
    pub coefficient: i64,
}

/// A sum of terms and a constant. Coefficients saturate, so a size that overflows stays too large.
///
/// `+ - * / %` work on indices, references to them and `i64`. A divisor that is not a number is taken to be positive:
/// it is an extent, and where that is zero no element is computed.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Index {
    terms: Vec<Term>,
    constant: i64,
}

impl Index {
    pub const ZERO: Index = Index { terms: Vec::new(), constant: 0 };
    pub const ONE: Index = Index { terms: Vec::new(), constant: 1 };

    pub fn dim(n: usize) -> Index {
        Var::Dim(n).into()
    }

    pub fn axis(n: usize) -> Index {
        Var::Axis(n).into()
    }

    /// The value, if it is a number.
    pub fn fixed(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn is(&self, value: i64) -> bool {
        self.fixed() == Some(value)
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The greatest power of two, up to `most`, that is known to divide it.
    pub fn alignment(&self, most: i64) -> i64 {
        let of_atom = |atom: &Atom| match atom {
            Atom::Call(Func::Min | Func::Max, sides) => sides[0].alignment(sides[1].alignment(most)),
            _ => 1,
        };
        let of_term = |term: &Term| term.atoms.iter().map(of_atom).fold(term.coefficient, i64::wrapping_mul);
        1 << self.terms().iter().fold(self.constant() | most, |bits, term| bits | of_term(term)).trailing_zeros()
    }

    pub fn constant(&self) -> i64 {
        self.constant
    }

    /// The atom, if the index is nothing else.
    pub fn as_atom(&self) -> Option<&Atom> {
        match &self.terms[..] {
            [Term { atoms, coefficient: 1 }] if atoms.len() == 1 && self.constant == 0 => Some(&atoms[0]),
            _ => None,
        }
    }

    pub fn as_var(&self) -> Option<Var> {
        if let Some(Atom::Var(var)) = self.as_atom() { Some(*var) } else { None }
    }

    /// The lesser of two indices. (`Ord::min` only compares their forms.)
    pub fn lesser(&self, other: impl Into<Index>) -> Index {
        Index::call(Func::Min, self.clone(), other.into())
    }

    /// The greater of two indices.
    pub fn greater(&self, other: impl Into<Index>) -> Index {
        Index::call(Func::Max, self.clone(), other.into())
    }

    /// Division that rounds up, by a positive divisor.
    pub fn div_ceil(&self, divisor: impl Into<Index>) -> Index {
        let divisor = divisor.into();
        (self + &divisor - 1) / divisor
    }

    pub fn product<'a>(factors: impl IntoIterator<Item = &'a Index>) -> Index {
        factors.into_iter().fold(Index::ONE, |product, factor| product * factor)
    }

    pub fn call(func: Func, a: Index, b: Index) -> Index {
        if let (Some(a), Some(b)) = (a.fixed(), b.fixed()) {
            return func.apply(a, b).into();
        }
        match func {
            Func::Div | Func::Mod => simplify::divide(func, a, b),
            Func::Min | Func::Max => match (&a - &b).fixed() {
                Some(lead) if (lead < 0) == (func == Func::Min) => a,
                Some(_) => b,
                None if a > b => Index::opaque(func, a, b),
                None => Index::opaque(func, b, a),
            },
        }
    }

    /// The call as it is, without simplifying.
    fn opaque(func: Func, a: Index, b: Index) -> Index {
        Atom::Call(func, Arc::new([a, b])).into()
    }

    /// The terms may come in any order, and may lack atoms.
    pub fn sum(mut terms: Vec<Term>, mut constant: i64) -> Index {
        terms.sort();
        terms.dedup_by(|next, kept| {
            let same = next.atoms == kept.atoms;
            if same {
                kept.coefficient = kept.coefficient.saturating_add(next.coefficient);
            }
            same
        });
        terms.retain(|term| {
            if term.atoms.is_empty() {
                constant = constant.saturating_add(term.coefficient);
            }
            term.coefficient != 0 && !term.atoms.is_empty()
        });
        Index { terms, constant }
    }

    /// The terms, with the constant as a last one of no atoms.
    fn all_terms(&self) -> impl Iterator<Item = Term> {
        let constant = (self.constant != 0).then(|| Term { atoms: SmallVec::new(), coefficient: self.constant });
        self.terms.iter().cloned().chain(constant)
    }

    /// Whether any variable satisfies `test`.
    pub fn any_var(&self, test: &mut impl FnMut(Var) -> bool) -> bool {
        self.terms.iter().flat_map(|term| &term.atoms).any(|atom| atom.any_var(test))
    }

    pub fn uses(&self, var: Var) -> bool {
        self.any_var(&mut |other| other == var)
    }

    pub fn uses_axis(&self, axis: usize) -> bool {
        self.uses(Var::Axis(axis))
    }

    /// Visits every call, inner ones first.
    pub fn for_each_call(&self, visit: &mut impl FnMut(Func, &Index, &Index)) {
        for atom in self.terms.iter().flat_map(|term| &term.atoms) {
            if let Atom::Call(func, args) = atom {
                args.iter().for_each(|arg| arg.for_each_call(visit));
                visit(*func, &args[0], &args[1]);
            }
        }
    }

    /// The coefficient of `var`, if the index is affine in it.
    pub fn stride(&self, var: Var) -> Option<Index> {
        let (stride, rest) = self.factor_out(&Atom::Var(var));
        (!stride.uses(var) && !rest.uses(var)).then_some(stride)
    }

    /// `(k, rest)` such that the index is `k * atom + rest`.
    fn factor_out(&self, atom: &Atom) -> (Index, Index) {
        let (mut with, mut without) = (Vec::new(), Vec::new());
        for mut term in self.terms.iter().cloned() {
            match term.atoms.iter().position(|other| other == atom) {
                Some(at) => {
                    term.atoms.remove(at);
                    with.push(term);
                }
                None => without.push(term),
            }
        }
        (Index::sum(with, 0), Index { terms: without, constant: self.constant })
    }

    /// The polynomial with the atoms replaced for which `replace` gives something, if there are any.
    fn map_atoms(&self, replace: &mut impl FnMut(&Atom) -> Option<Index>) -> Option<Index> {
        let mut changed: Option<Index> = None;
        for (n, term) in self.terms.iter().enumerate() {
            let (mut kept, mut product) = (SmallVec::<[&Atom; 4]>::new(), None::<Index>);
            for atom in &term.atoms {
                match replace(atom) {
                    Some(value) => product = product.into_iter().chain([value]).reduce(multiply),
                    None => kept.push(atom),
                }
            }
            let Some(product) = product else {
                changed.iter_mut().for_each(|sum| sum.terms.push(term.clone()));
                continue;
            };
            let sum = changed.get_or_insert_with(|| Index { terms: self.terms[..n].to_vec(), ..*self });
            let product = kept.into_iter().fold(product * term.coefficient, |product, atom| product * atom.clone());
            sum.terms.extend(product.terms);
            sum.constant = sum.constant.saturating_add(product.constant);
        }
        changed.map(|sum| Index::sum(sum.terms, sum.constant))
    }

    /// Replaces, all at once, the variables for which `value` gives something.
    pub fn substitute(&self, value: &impl Fn(Var) -> Option<Index>) -> Index {
        self.substituted(value).unwrap_or_else(|| self.clone())
    }

    /// `None` if `value` gives nothing for any of its variables.
    fn substituted(&self, value: &impl Fn(Var) -> Option<Index>) -> Option<Index> {
        self.map_atoms(&mut |atom| match atom {
            Atom::Var(var) => value(*var),
            Atom::Call(func, args) => match args.each_ref().map(|arg| arg.substituted(value)) {
                [None, None] => None,
                [a, b] => {
                    Some(Index::call(*func, a.unwrap_or_else(|| args[0].clone()), b.unwrap_or_else(|| args[1].clone())))
                }
            },
        })
    }

    /// The index at the given coordinates: `Axis(n)` becomes `axes[n]`.
    pub fn at(&self, axes: &[Index]) -> Index {
        self.substitute(&|var| if let Var::Axis(n) = var { axes.get(n).cloned() } else { None })
    }

    pub fn evaluate(&self, value: &impl Fn(Var) -> i64) -> i64 {
        let atom = |atom: &Atom| match atom {
            Atom::Var(var) => value(*var),
            Atom::Call(func, args) => func.apply(args[0].evaluate(value), args[1].evaluate(value)),
        };
        let term = |term: &Term| term.atoms.iter().map(atom).fold(term.coefficient, i64::wrapping_mul);
        self.terms.iter().map(term).fold(self.constant, i64::wrapping_add)
    }

    /// The number of atoms, at any depth.
    pub fn size(&self) -> usize {
        self.terms.iter().flat_map(|term| &term.atoms).map(Atom::size).sum()
    }
}

impl Atom {
    fn size(&self) -> usize {
        match self {
            Atom::Var(_) => 1,
            Atom::Call(_, args) => 2 + args[0].size() + args[1].size(),
        }
    }

    pub fn any_var(&self, test: &mut impl FnMut(Var) -> bool) -> bool {
        match self {
            Atom::Var(var) => test(*var),
            Atom::Call(_, args) => args.iter().any(|arg| arg.any_var(test)),
        }
    }

    /// Its greatest variable, in the order of [`Var`].
    pub fn last_var(&self) -> Option<Var> {
        let mut last = None;
        self.any_var(&mut |var| {
            last = last.max(Some(var));
            false
        });
        last
    }
}

impl From<i64> for Index {
    fn from(constant: i64) -> Index {
        Index { terms: Vec::new(), constant }
    }
}

impl From<Term> for Index {
    fn from(term: Term) -> Index {
        Index::sum(vec![term], 0)
    }
}

impl From<Atom> for Index {
    fn from(atom: Atom) -> Index {
        Index { terms: vec![Term { atoms: [atom].into(), coefficient: 1 }], constant: 0 }
    }
}

impl From<Var> for Index {
    fn from(var: Var) -> Index {
        Atom::Var(var).into()
    }
}

impl From<&Index> for Index {
    fn from(index: &Index) -> Index {
        index.clone()
    }
}

fn add(mut a: Index, b: Index) -> Index {
    a.constant = a.constant.saturating_add(b.constant);
    if b.terms.is_empty() {
        return a;
    }
    if a.terms.is_empty() {
        return Index { constant: a.constant, ..b };
    }
    a.terms.extend(b.terms);
    Index::sum(a.terms, a.constant)
}

fn multiply(a: Index, b: Index) -> Index {
    let (mut scaled, factor) = match (a.fixed(), b.fixed()) {
        (Some(0), _) | (_, Some(0)) => return Index::ZERO,
        (_, Some(1)) => return a,
        (_, Some(factor)) => (a, factor),
        (Some(factor), _) => (b, factor),
        (None, None) => {
            let mut terms = Vec::new();
            for left in a.all_terms() {
                for mut term in b.all_terms() {
                    term.atoms.extend(left.atoms.iter().cloned());
                    term.atoms.sort();
                    term.coefficient = term.coefficient.saturating_mul(left.coefficient);
                    terms.push(term);
                }
            }
            return Index::sum(terms, 0);
        }
    };
    scaled.terms.iter_mut().for_each(|term| term.coefficient = term.coefficient.saturating_mul(factor));
    scaled.constant = scaled.constant.saturating_mul(factor);
    scaled
}

macro_rules! operator {
    ($trait:ident, $method:ident, $body:expr) => {
        impl<T: Into<Index>> $trait<T> for Index {
            type Output = Index;
            fn $method(self, other: T) -> Index {
                $body(self, other.into())
            }
        }
        impl<T: Into<Index>> $trait<T> for &Index {
            type Output = Index;
            fn $method(self, other: T) -> Index {
                $body(self.clone(), other.into())
            }
        }
    };
}

operator!(Add, add, add);
operator!(Sub, sub, |a, b: Index| add(a, b.neg()));
operator!(Mul, mul, multiply);
operator!(Div, div, |a, b| Index::call(Func::Div, a, b));
operator!(Rem, rem, |a, b| Index::call(Func::Mod, a, b));

impl Neg for Index {
    type Output = Index;
    fn neg(self) -> Index {
        multiply(self, (-1).into())
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Var::Dim(n) => write!(f, "d{n}"),
            Var::Tile(n) => write!(f, "t{n}"),
            Var::Axis(n) => write!(f, "i{n}"),
            Var::Lookup(n) => write!(f, "l{n}"),
        }
    }
}

/// Prints as `2*i0 + d0*div(i1, 4) - 1`; the calls are `div`, `mod`, `min` and `max`.
impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(value) = self.fixed() {
            return write!(f, "{value}");
        }
        for (n, term) in self.all_terms().enumerate() {
            f.write_str([["", "-"], [" + ", " - "]][n.min(1)][usize::from(term.coefficient < 0)])?;
            let mut times = "";
            if term.coefficient.unsigned_abs() != 1 || term.atoms.is_empty() {
                write!(f, "{}", term.coefficient.unsigned_abs())?;
                times = "*";
            }
            for atom in &term.atoms {
                match atom {
                    Atom::Var(var) => write!(f, "{times}{var}")?,
                    Atom::Call(func, args) => {
                        write!(f, "{times}{}({}, {})", ["div", "mod", "min", "max"][*func as usize], args[0], args[1])?
                    }
                }
                times = "*";
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

//! The ranges of variables, and what can be proved from them. A `false` only means that no proof was found.

use super::memo::Memo;
use super::{Atom, Func, Index, Var};

/// How many atoms one proof may eliminate. It trades compile time against proofs about deeply nested extents.
const PROOF_DEPTH: u32 = 14;

/// What cost estimates assume of an open dimension. It still fills vectors and tiles after a network has halved it five
/// times.
const TYPICAL_DIM: i64 = 384;

/// The least and greatest value of each dimension. It is a persistent vector, since every branch and loop makes a
/// slightly changed copy.
pub type Bounds = rpds::VectorSync<(i64, i64)>;

/// Each tile coordinate, axis and lookup runs from 0 up to its extent. A variable that is not listed is only known
/// not to be negative.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    pub dims: Bounds,
    /// The dimensions that are likely to be 1, such as a batch.
    pub small: Vec<usize>,
    pub tiles: Vec<Index>,
    pub axes: Vec<Index>,
    pub lookups: Vec<Index>,
}

impl Ranges {
    /// The same dimensions and tiles, with these axes.
    pub fn with_axes(&self, extents: &[Index]) -> Ranges {
        Ranges {
            dims: self.dims.clone(),
            small: self.small.clone(),
            tiles: self.tiles.clone(),
            axes: extents.to_vec(),
            lookups: Vec::new(),
        }
    }

    fn extent(&self, var: Var) -> Option<&Index> {
        match var {
            Var::Dim(_) => None,
            Var::Tile(n) => self.tiles.get(n),
            Var::Axis(n) => self.axes.get(n),
            Var::Lookup(n) => self.lookups.get(n),
        }
    }

    /// A likely value of an extent, for cost estimates. It assumes typical dimensions, and the first tile.
    pub fn typical(&self, extent: &Index) -> i64 {
        let dim = |n: usize| {
            let likely = if self.small.contains(&n) { 1 } else { TYPICAL_DIM };
            self.dims.get(n).map_or(likely, |&(min, max)| likely.min(max).max(min))
        };
        extent.evaluate(&|var| if let Var::Dim(n) = var { dim(n) } else { 0 }).max(0)
    }

    /// A least and a greatest value, not always tight.
    pub fn bounds(&self, index: &Index) -> (i64, i64) {
        let (mut low, mut high) = (i128::from(index.constant), i128::from(index.constant));
        for term in &index.terms {
            let start = (term.coefficient, term.coefficient);
            let (least, most) = term
                .atoms
                .iter()
                .fold(start, |product, atom| corners(product, self.atom_bounds(atom), i64::saturating_mul));
            low += i128::from(least);
            high += i128::from(most);
        }
        let narrow = |value: i128| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        (narrow(low), narrow(high))
    }

    pub(super) fn atom_bounds(&self, atom: &Atom) -> (i64, i64) {
        match atom {
            Atom::Var(Var::Dim(n)) => self.dims.get(*n).copied().unwrap_or((0, i64::MAX)),
            Atom::Var(var) => (0, self.extent(*var).map_or(i64::MAX, |extent| self.bounds(extent).1.max(1) - 1)),
            Atom::Call(func, args) => {
                let (a, b) = (self.bounds(&args[0]), self.bounds(&args[1]));
                let divisor = (b.0.max(1), b.1.max(1));
                match func {
                    Func::Div => corners(a, divisor, i64::div_euclid),
                    Func::Mod => (0, if a.0 >= 0 { a.1.min(divisor.1 - 1) } else { divisor.1 - 1 }),
                    Func::Min | Func::Max => (func.apply(a.0, b.0), func.apply(a.1, b.1)),
                }
            }
        }
    }

    /// Whether the index is never negative.
    pub fn nonnegative(&self, index: &Index) -> bool {
        self.prove(index, PROOF_DEPTH)
    }

    /// Whether `a < b` always holds.
    pub fn less(&self, a: &Index, b: &Index) -> bool {
        self.nonnegative(&(b - a - 1))
    }

    /// Whether `0 <= index < extent` always holds.
    pub fn within(&self, index: &Index, extent: &Index) -> bool {
        self.nonnegative(index) && self.less(index, extent)
    }

    /// Whether `0 <= index < extent` never holds.
    pub fn outside(&self, index: &Index, extent: &Index) -> bool {
        self.less(index, &Index::ZERO) || self.nonnegative(&(index - extent))
    }

    pub fn equal(&self, a: &Index, b: &Index) -> bool {
        a == b || self.simplify(&(a - b)).is(0)
    }

    /// Proves `index >= 0`, with at most `depth` eliminations.
    fn prove(&self, index: &Index, depth: u32) -> bool {
        thread_local!(static PROOFS: Memo<u32, bool> = Memo::default());
        let (low, high) = self.bounds(index);
        if low >= 0 || high < 0 || depth == 0 {
            return low >= 0;
        }
        self.memoised(&PROOFS, depth, index, || self.eliminate(index, depth))
    }

    /// Replaces one atom with its worst-case bound, and proves the rest. Later variables go first, since their bounds may
    /// contain earlier ones, which can then cancel.
    fn eliminate(&self, index: &Index, depth: u32) -> bool {
        let atoms = index.terms.iter().flat_map(|term| &term.atoms);
        let Some(atom) = atoms.max_by_key(|atom| (atom.last_var(), atom.size())) else {
            return false;
        };
        let (k, rest) = index.factor_out(atom);
        let rising = match k.fixed() {
            Some(k) => k > 0,
            None if self.prove(&k, depth / 2) => true,
            None if self.prove(&-k.clone(), depth / 2) => false,
            None => return false,
        };
        // A coefficient that has saturated would make the proof unsound.
        let exact = |index: &Index| {
            index.terms.iter().map(|term| term.coefficient).chain([index.constant]).all(|n| n.unsigned_abs() < 1 << 60)
        };
        let holds = |index: Index| exact(&index) && self.prove(&index, depth - 1);
        let holds_at = |value: &Index| holds(&k * value + &rest);
        match atom {
            Atom::Var(_) if rising => holds_at(&self.atom_bounds(atom).0.into()),
            Atom::Var(var) => match self.extent(*var) {
                Some(extent) => holds_at(&(extent - 1)),
                None => holds_at(&self.atom_bounds(atom).1.into()),
            },
            Atom::Call(func, args) => {
                let [a, b] = &**args;
                match func {
                    Func::Div => holds(&rest * b + &k * (if rising { a - b + 1 } else { a.clone() }) + b - 1),
                    Func::Mod => holds_at(&if rising { Index::ZERO } else { b - 1 }),
                    _ if rising == (*func == Func::Min) => holds_at(a) && holds_at(b),
                    _ => holds_at(a) || holds_at(b),
                }
            }
        }
    }
}

fn corners(a: (i64, i64), b: (i64, i64), combine: fn(i64, i64) -> i64) -> (i64, i64) {
    let values = [combine(a.0, b.0), combine(a.0, b.1), combine(a.1, b.0), combine(a.1, b.1)];
    values.into_iter().fold((i64::MAX, i64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

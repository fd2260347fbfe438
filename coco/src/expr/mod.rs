//! Scalar expressions over loads: immutable, shared, and compared by structure.

mod field;
mod limits;
mod op;

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub use field::Field;
pub use op::Op;

use crate::{Index, ObjectId, Scalar, Type};

/// Adding this to a small `f32` rounds it to a whole number, and leaves that number in the low bits of the sum.
pub const ROUNDING_MAGIC: f64 = (3 << 22) as f64;

/// An element of an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub object: ObjectId,
    pub indices: Vec<Index>,
}

/// Holds where `0 <= index < extent`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    pub index: Index,
    pub extent: Index,
}

/// An index that comes from data. Its `I64` value is clamped to `0..extent`, and sets the run's error flag if it had
/// to be.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub value: Expr,
    pub extent: Index,
}

/// Gives `fill` where any guard fails. Elsewhere the access must lie within its object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    pub access: Access,
    pub guards: Vec<Guard>,
    /// Its type is the bag's.
    pub fill: Scalar,
    /// The values of `Var::Lookup` in the indices and guards.
    pub lookups: Vec<Lookup>,
}

impl Load {
    /// Replaces each index and extent, but not those inside the lookups' values.
    pub fn map_indices(&self, replace: &impl Fn(&Index) -> Index) -> Load {
        let mut load = self.clone();
        let guards = load.guards.iter_mut().flat_map(|guard| [&mut guard.index, &mut guard.extent]);
        let extents = load.lookups.iter_mut().map(|lookup| &mut lookup.extent);
        load.access.indices.iter_mut().chain(guards).chain(extents).for_each(|index| *index = replace(index));
        load
    }

    /// Whether it has neither guards nor lookups.
    pub fn is_plain(&self) -> bool {
        self.guards.is_empty() && self.lookups.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Const(Scalar),
    /// The value of an index, as an `I64`.
    Index(Index),
    Load(Load),
    /// An accumulator of the Eval's reduction: its running value in an update, and its last in the epilogue.
    Acc(usize, Type),
    Apply(Op, Vec<Expr>),
}

#[derive(Debug)]
struct Node {
    ty: Type,
    hash: u64,
    form: Form,
}

/// Cloning shares the expression. `+ - * /` and negation build new ones.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

impl Expr {
    /// # Panics
    /// If an operation does not take its operands. Callers check types from a model with [`Op::result`] first.
    pub fn new(form: Form) -> Expr {
        let ty = match &form {
            Form::Const(value) => value.ty(),
            Form::Index(_) => Type::I64,
            Form::Load(load) => load.fill.ty(),
            Form::Acc(_, ty) => *ty,
            Form::Apply(op, operands) => {
                let types: Vec<Type> = operands.iter().map(Expr::ty).collect();
                op.result(&types).unwrap_or_else(|| panic!("{op} does not take {types:?}"))
            }
        };
        Expr(Arc::new(Node { ty, hash: FxBuildHasher.hash_one(&form), form }))
    }

    pub fn constant(value: impl Into<Scalar>) -> Expr {
        Expr::new(Form::Const(value.into()))
    }

    /// The number in the given type.
    pub fn number(ty: Type, value: f64) -> Expr {
        Expr::constant(Scalar::from_f64(ty, value))
    }

    pub fn index(index: Index) -> Expr {
        index.fixed().map_or_else(|| Expr::new(Form::Index(index)), Expr::constant)
    }

    /// A load without guards.
    pub fn load(object: ObjectId, indices: Vec<Index>, ty: Type) -> Expr {
        let access = Access { object, indices };
        Load { access, guards: Vec::new(), fill: Scalar::zero(ty), lookups: Vec::new() }.into()
    }

    pub fn acc(n: usize, ty: Type) -> Expr {
        Expr::new(Form::Acc(n, ty))
    }

    pub fn apply(op: Op, operands: impl Into<Vec<Expr>>) -> Expr {
        Expr::new(Form::Apply(op, operands.into()))
    }

    pub fn cast(self, ty: Type) -> Expr {
        if self.ty() == ty { self } else { Expr::apply(Op::Cast(ty), [self]) }
    }

    pub fn ty(&self) -> Type {
        self.0.ty
    }

    pub fn form(&self) -> &Form {
        &self.0.form
    }

    pub fn as_const(&self) -> Option<Scalar> {
        if let Form::Const(value) = self.form() { Some(*value) } else { None }
    }

    pub fn as_load(&self) -> Option<&Load> {
        if let Form::Load(load) = self.form() { Some(load) } else { None }
    }

    /// The operands, or the values of a load's lookups.
    pub fn children(&self) -> Vec<&Expr> {
        match self.form() {
            Form::Apply(_, operands) => operands.iter().collect(),
            Form::Load(load) => load.lookups.iter().map(|lookup| &lookup.value).collect(),
            _ => Vec::new(),
        }
    }

    /// Every distinct subexpression, or *part*, in post-order.
    pub fn parts_of<'a>(roots: impl IntoIterator<Item = &'a Expr>) -> Vec<&'a Expr> {
        fn visit<'a>(expr: &'a Expr, seen: &mut FxHashSet<&'a Expr>, parts: &mut Vec<&'a Expr>) {
            if seen.insert(expr) {
                expr.children().into_iter().for_each(|child| visit(child, seen, parts));
                parts.push(expr);
            }
        }
        /// Enough for most Evals, so that nothing reallocates.
        const USUAL: usize = 28;
        let (mut seen, mut parts) =
            (FxHashSet::with_capacity_and_hasher(USUAL, FxBuildHasher), Vec::with_capacity(USUAL));
        roots.into_iter().for_each(|root| visit(root, &mut seen, &mut parts));
        parts
    }

    pub fn parts(&self) -> Vec<&Expr> {
        Expr::parts_of([self])
    }

    /// The indices in this node, without those of its children.
    pub fn own_indices(&self) -> Vec<&Index> {
        match self.form() {
            Form::Index(index) => vec![index],
            Form::Load(load) => {
                let guards = load.guards.iter().flat_map(|guard| [&guard.index, &guard.extent]);
                load.access.indices.iter().chain(guards).chain(load.lookups.iter().map(|each| &each.extent)).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn uses_axis(&self, axis: usize) -> bool {
        self.parts().into_iter().flat_map(Expr::own_indices).any(|index| index.uses_axis(axis))
    }

    /// What lies under any casts to floats.
    pub fn without_float_casts(&self) -> &Expr {
        match self.form() {
            Form::Apply(Op::Cast(to), from) if to.is_float() => from[0].without_float_casts(),
            _ => self,
        }
    }

    /// A float quotient by a constant as a product, whose last bit may differ. Any other expression is unchanged.
    pub fn by_reciprocal(&self) -> Expr {
        let Form::Apply(Op::Div, sides) = self.form() else { return self.clone() };
        let divisor = sides[1].as_const().map(Scalar::to_f64).filter(|by| (1e-30..1e30).contains(&by.abs()));
        let divisor = divisor.filter(|_| self.ty() == Type::F32);
        divisor.map_or_else(|| self.clone(), |by| sides[0].clone() * Expr::number(Type::F32, 1.0 / by))
    }

    /// Rounds an `F32` to the nearest whole number, halves to the even one, adds the zero point, and clamps to
    /// `low..=high`, which lies within `ty`, a type of 8 or 16 bits.
    pub fn nearest(self, zero: i64, (low, high): (i64, i64), ty: Type) -> Expr {
        let [low, high] = [low, high].map(|limit| Expr::number(Type::F32, (limit - zero) as f64));
        let clamped = Expr::apply(Op::Min, [Expr::apply(Op::Max, [self, low]), high]);
        let rounded = clamped + Expr::number(Type::F32, ROUNDING_MAGIC);
        (Expr::apply(Op::Bitcast(Type::I32), [rounded]) + Expr::number(Type::I32, zero as f64)).cast(ty)
    }

    pub fn uses_acc(&self) -> bool {
        self.parts().into_iter().any(|part| matches!(part.form(), Form::Acc(..)))
    }

    /// The same node over other children.
    pub fn with_children(&self, children: Vec<Expr>) -> Expr {
        if children.iter().zip(self.children()).all(|(new, old)| Arc::ptr_eq(&new.0, &old.0)) {
            return self.clone();
        }
        match self.form() {
            Form::Apply(op, _) => Expr::apply(*op, children),
            Form::Load(load) => {
                let mut load = load.clone();
                load.lookups.iter_mut().zip(children).for_each(|(lookup, value)| lookup.value = value);
                load.into()
            }
            _ => self.clone(),
        }
    }

    /// Rewrites bottom-up. `replace` sees each distinct subexpression once, with its children already rewritten.
    pub fn rewrite(&self, replace: &mut impl FnMut(Expr) -> Expr) -> Expr {
        let mut done: FxHashMap<&Expr, Expr> = FxHashMap::default();
        for part in self.parts() {
            let rebuilt = part.with_children(part.children().into_iter().map(|child| done[child].clone()).collect());
            done.insert(part, replace(rebuilt));
        }
        done[self].clone()
    }

    pub fn map_indices(&self, replace: &impl Fn(&Index) -> Index) -> Expr {
        self.rewrite(&mut |part| match part.form() {
            Form::Index(index) => Expr::index(replace(index)),
            Form::Load(load) => load.map_indices(replace).into(),
            _ => part,
        })
    }

    /// Structural equality. `equal` memoises pairs of nodes, so the cost is that of the DAG and not of its unfolded
    /// tree.
    fn same(&self, other: &Expr, equal: &mut FxHashSet<(*const Node, *const Node)>) -> bool {
        if Arc::ptr_eq(&self.0, &other.0) || self.0.hash != other.0.hash {
            return self.0.hash == other.0.hash;
        }
        match (self.form(), other.form()) {
            (Form::Apply(op, left), Form::Apply(other_op, right)) => {
                !equal.insert((Arc::as_ptr(&self.0), Arc::as_ptr(&other.0)))
                    || op == other_op && left.iter().zip(right).all(|(a, b)| a.same(b, equal))
            }
            (a, b) => a == b,
        }
    }
}

impl From<Load> for Expr {
    fn from(load: Load) -> Expr {
        Expr::new(Form::Load(load))
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        self.same(other, &mut FxHashSet::default())
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.form().fmt(f)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl $trait for Expr {
            type Output = Expr;
            fn $method(self, other: Expr) -> Expr {
                Expr::apply(Op::$trait, [self, other])
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

impl Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        Expr::apply(Op::Neg, [self])
    }
}

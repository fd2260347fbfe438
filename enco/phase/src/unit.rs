//! Units of IR, which phases run on, and their type-erased form.

use std::any::Any;
use std::fmt;

use coco::Result;
use coco::spec::Spec;

/// Something that phases run on. It prints as its dump.
pub trait Unit: fmt::Display + Send + 'static {
    /// The word that anchors a pipeline on such units, as in `func(…)`.
    const KIND: &'static str;

    /// The units nested in this one, or [`Leaf`].
    type Inner: Unit;

    /// This unit's own spec entries, which are combined with those of the enclosing units.
    fn spec(&self) -> &Spec;

    fn verify(&self) -> Result<()>;

    fn inner(&mut self) -> &mut [Self::Inner] {
        &mut []
    }
}

/// Implements [`Unit`] for a type that has a `spec` field and a `verify` method. Its nested units, if any, are in the
/// named field.
#[macro_export]
macro_rules! impl_unit {
    ($unit:ty, $kind:literal, $inner:ty $(, $field:ident)?) => {
        impl $crate::Unit for $unit {
            const KIND: &'static str = $kind;
            type Inner = $inner;

            fn spec(&self) -> &coco::spec::Spec {
                &self.spec
            }

            fn verify(&self) -> coco::Result<()> {
                <$unit>::verify(self)
            }

            $(fn inner(&mut self) -> &mut [$inner] {
                &mut self.$field
            })?
        }
    };
}

impl_unit!(coco::Module, "module", coco::Function, functions);
impl_unit!(coco::Function, "func", Leaf);

/// The [`Unit::Inner`] of a unit that holds no others.
pub enum Leaf {}

impl Unit for Leaf {
    const KIND: &'static str = "";
    type Inner = Leaf;

    fn spec(&self) -> &Spec {
        match *self {}
    }

    fn verify(&self) -> Result<()> {
        match *self {}
    }
}

impl fmt::Display for Leaf {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

/// A type of unit, as a value.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub name: &'static str,
    inner: fn() -> Kind,
}

impl Kind {
    pub fn of<U: Unit>() -> Kind {
        Kind { name: U::KIND, inner: Kind::of::<U::Inner> }
    }

    pub fn inner(self) -> Option<Kind> {
        Some((self.inner)()).filter(|kind| kind.name != Leaf::KIND)
    }
}

/// A type-erased [`Unit`].
pub(crate) trait AnyUnit: Any + fmt::Display + Send {
    fn kind(&self) -> Kind;
    fn own_spec(&self) -> &Spec;
    fn check(&self) -> Result<()>;
    fn nested(&mut self) -> Vec<&mut dyn AnyUnit>;
}

impl<U: Unit> AnyUnit for U {
    fn kind(&self) -> Kind {
        Kind::of::<U>()
    }

    fn own_spec(&self) -> &Spec {
        self.spec()
    }

    fn check(&self) -> Result<()> {
        self.verify()
    }

    fn nested(&mut self) -> Vec<&mut dyn AnyUnit> {
        self.inner().iter_mut().map(|unit| unit as &mut dyn AnyUnit).collect()
    }
}

pub(crate) fn downcast<U: Unit>(unit: &mut dyn AnyUnit) -> &mut U {
    (unit as &mut dyn Any).downcast_mut().expect("a phase is given only the kind that it is registered for")
}

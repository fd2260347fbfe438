//! Integers of 2 or 4 bits, several to a byte with the first in the lowest bits.

use super::{Expr, Form, Op};
use crate::{Index, Type};

/// An unsigned integer that is a part of a byte.
pub struct Field<'a> {
    pub byte: &'a Expr,
    pub bits: u32,
    /// The `U8` by which the byte is shifted, and the index that it is made of.
    pub shift: &'a Expr,
    pub index: &'a Index,
}

impl Expr {
    /// The field at this place of the byte, as a `U8`.
    pub fn field(self, bits: u32, place: Index) -> Expr {
        if bits == 8 {
            return self;
        }
        let shifted = Expr::apply(Op::Shr, [self, Expr::index(place * i64::from(bits)).cast(Type::U8)]);
        Expr::apply(Op::And, [shifted, Expr::number(Type::U8, f64::from((1 << bits) - 1))])
    }

    /// The parts of what [`Expr::field`] gives for a place that varies.
    pub fn as_field(&self) -> Option<Field<'_>> {
        let Form::Apply(Op::And, sides) = self.form() else { return None };
        let Form::Apply(Op::Shr, shifted) = sides[0].form() else { return None };
        let Form::Apply(Op::Cast(Type::U8), count) = shifted[1].form() else { return None };
        let Form::Index(index) = count[0].form() else { return None };
        let bits =
            [2, 4].into_iter().find(|bits| sides[1].as_const().is_some_and(|mask| mask.bits() == (1 << bits) - 1))?;
        Some(Field { byte: &shifted[0], bits, shift: &shifted[1], index })
    }

    /// The bits that it takes to store.
    pub fn stored_bits(&self) -> u32 {
        self.as_field().map_or(8 * self.ty().bytes() as u32, |field| field.bits)
    }

    /// Whether it is the index of one of these parts' fields.
    pub fn is_place_in(&self, parts: &[&Expr]) -> bool {
        let Form::Index(index) = self.form() else { return false };
        parts.iter().filter_map(|part| part.as_field()).any(|field| field.index == index)
    }
}

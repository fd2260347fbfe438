//! The weights as a module's file has them. A part that half its bits hold takes only their room, and
//! `support/system/web.c` widens it again.

use std::io::{self, Write};

use half::f16;

use super::module::WEIGHTS_ADDRESS;
use crate::tables;
use crate::weights::WeightSection;

/// A shorter part is not worth its place in the table.
const LEAST_BYTES: usize = 64;

#[derive(Clone, Copy)]
enum Narrowing {
    /// `f32` as finite `f16`.
    Halves,
    /// 16-bit integers as bytes that count from this.
    Bytes(i16),
}

fn floats(part: &[u8]) -> impl Iterator<Item = f32> {
    part.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

fn integers(part: &[u8]) -> impl Iterator<Item = i16> {
    part.as_chunks().0.iter().map(|&bytes| i16::from_le_bytes(bytes))
}

impl Narrowing {
    /// It goes by the bytes alone, whatever their type is.
    fn of(part: &[u8]) -> Option<Narrowing> {
        (part.len() >= LEAST_BYTES && part.len().is_multiple_of(4)).then_some(())?;
        let is_half = |value: f32| value.is_finite() && f16::from_f32(value).to_f32().to_bits() == value.to_bits();
        let widen = |(least, most): (i16, i16), value: i16| {
            Some((least.min(value), most.max(value))).filter(|(least, most)| most.abs_diff(*least) < 256)
        };
        let bytes = integers(part).try_fold((i16::MAX, i16::MIN), widen).map(|(least, _)| Narrowing::Bytes(least));
        bytes.or_else(|| floats(part).all(is_half).then_some(Narrowing::Halves))
    }
}

pub struct Packing<'a> {
    pub section: &'a WeightSection<'a>,
    /// For each of its parts.
    narrowings: Vec<Option<Narrowing>>,
}

impl<'a> Packing<'a> {
    pub fn of(section: &'a WeightSection) -> Self {
        Packing { section, narrowings: section.parts.iter().map(|(_, part)| Narrowing::of(part)).collect() }
    }

    /// Each as a `Narrowed` of the support code.
    fn narrowed(&self) -> impl DoubleEndedIterator<Item = [usize; 4]> {
        self.section.parts.iter().zip(&self.narrowings).filter_map(|(&(at, part), narrowing)| match (*narrowing)? {
            Narrowing::Halves => Some([at, part.len(), 1, 0]),
            Narrowing::Bytes(least) => Some([at, part.len(), 0, least.cast_unsigned().into()]),
        })
    }

    pub fn bytes(&self) -> usize {
        self.section.bytes - self.narrowed().map(|[_, length, ..]| length / 2).sum::<usize>()
    }

    /// The module that defines the support code's `modelc_packing`.
    pub fn table(&self) -> String {
        let head = [WEIGHTS_ADDRESS, self.bytes(), self.section.bytes, self.narrowed().count()];
        tables::numbers("modelc_packing", &Vec::from_iter(head.into_iter().chain(self.narrowed().rev().flatten())))
    }

    pub fn write(&self, file: &mut impl Write) -> io::Result<()> {
        let mut end = 0;
        for (&(at, part), narrowing) in self.section.parts.iter().zip(&self.narrowings) {
            file.write_all(&vec![0; at - end])?;
            match *narrowing {
                Some(Narrowing::Halves) => {
                    floats(part).try_for_each(|it| file.write_all(&f16::from_f32(it).to_le_bytes()))
                }
                Some(Narrowing::Bytes(least)) => {
                    integers(part).try_for_each(|it| file.write_all(&[(it - least) as u8]))
                }
                None => file.write_all(part),
            }?;
            end = at + part.len();
        }
        file.write_all(&vec![0; self.section.bytes - end])
    }
}

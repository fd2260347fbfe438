//! Integers of fewer than 8 bits. A file packs them with the first in the lowest bits, and each gets a byte here.

use bytes::Bytes;
use coco::Result;
use ops::ensure;
use ops::limits::Budget;

use crate::file::numbers;
use crate::schema::Tensor;

impl Tensor<'_> {
    /// The bits of an element, if it has fewer than 8.
    pub fn packed_bits(self) -> Option<u32> {
        match self.type_name() {
            "INT4" | "UINT4" => Some(4),
            "INT2" => Some(2),
            _ => None,
        }
    }

    /// The least and the greatest value of an integer element.
    pub fn limits(self) -> Result<(i128, i128)> {
        let ((least, most), spare) = (self.element_type()?.limits(), 8 - self.packed_bits().unwrap_or(8));
        Ok((least >> spare, most >> spare))
    }

    pub fn unpack(self, data: Bytes, budget: &Budget) -> Result<Bytes> {
        let Some(bits) = self.packed_bits() else { return Ok(data) };
        let (shape, each, signed) = (numbers(self.shape()), 8 / bits, self.element_type()?.is_signed());
        let count = shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent as usize));
        let (size, needed) = (data.len(), count.div_ceil(each as usize));
        ensure!(size == needed, "it holds {size} bytes, but {bits}-bit elements of shape {shape:?} need {needed}");
        budget.reserve(count)?;
        let element = |byte: u8, place: u32| {
            let top = byte << (8 - bits * (place + 1));
            if signed { (top as i8 >> (8 - bits)) as u8 } else { top >> (8 - bits) }
        };
        Ok(data.iter().flat_map(|&byte| (0..each).map(move |place| element(byte, place))).take(count).collect())
    }
}

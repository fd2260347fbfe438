//! Integers of fewer than 8 bits. A file packs them with the first in the lowest bits, and each gets a byte here.

use bytes::Bytes;
use coco::Result;
use ops::limits::Budget;
use ops::qdq::packed::widen;

use super::numbers;
use super::schema::Tensor;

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
        widen(&data, (bits, self.element_type()?), &numbers(self.shape()), budget)
    }
}

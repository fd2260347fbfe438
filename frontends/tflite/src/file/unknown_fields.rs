//! Refuses an operator that carries something which [`super::schema`] does not account for.

use coco::{Error, Result};

use super::schema::{Operator, SubGraph, Tensor, Unknown};
use super::{File, item};

/// The tag of the last kind of quantisation that is known, which is by blocks.
const LAST_DETAILS: u8 = 2;

fn refuse(found: impl IntoIterator<Item = Option<Unknown>>) -> Result<()> {
    let Some(Unknown { table, field }) = found.into_iter().flatten().next() else { return Ok(()) };
    Err(Error::unsupported(format!("field {field} of its `{table}` table is newer than modelc")))
}

/// Covers its code, its options and its tensors.
pub fn check(file: &File, table: SubGraph, operator: Operator) -> Result<()> {
    let code = item(file.model.operator_codes(), operator.opcode_index(), "operator code")?;
    refuse([operator.unknown(), code.unknown(), operator.unknown_options(), operator.unknown_options_2()])?;
    let numbers = operator.inputs().iter().chain(operator.outputs()).chain(operator.intermediates());
    let mut tensors = numbers.filter_map(|number| item(table.tensors(), number, "tensor").ok());
    tensors.try_for_each(|tensor| check_tensor(file, tensor).map_err(|error| tensor.named(error)))
}

fn check_tensor(file: &File, tensor: Tensor) -> Result<()> {
    let (quantisation, sparsity) = (tensor.quantization(), tensor.sparsity());
    match quantisation.details_type() {
        ..=LAST_DETAILS => {}
        3 => return Err(Error::unsupported("`MultiAxisQuantization` is not supported")),
        tag => return Err(Error::unsupported(format!("its kind of quantisation, {tag}, is newer than modelc"))),
    }
    let buffer = item(file.model.buffers(), tensor.buffer(), "buffer").unwrap_or_default();
    refuse([
        tensor.unknown(),
        buffer.unknown(),
        quantisation.unknown(),
        quantisation.unknown_details(),
        sparsity.unknown(),
    ])?;
    file.budget.spend(sparsity.levels().len())?;
    refuse(
        sparsity.levels().iter().flat_map(|level| [level.unknown(), level.unknown_segments(), level.unknown_indices()]),
    )
}

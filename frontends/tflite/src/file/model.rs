//! A verified TFLite file, and checked access to what its numbers refer to.

use bytes::Bytes;
use coco::{Error, Result, Type};
use flatbuffers::{Follow, Vector};
use ops::limits::Budget;
use ops::{ensure, unsupported_if};

use super::names;
use super::schema::{Model, Operator, Tensor};

pub struct File<'a> {
    bytes: &'a Bytes,
    pub model: Model<'a>,
    pub budget: Budget,
}

/// Whether the bytes start as a TFLite file does.
pub fn recognise(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

/// The item with this number.
pub fn item<'a, T: Follow<'a> + 'a>(list: Vector<'a, T>, number: impl Into<i64>, what: &str) -> Result<T::Inner> {
    let number = number.into();
    ensure!((0..list.len() as i64).contains(&number), "there is no {what} {number}; there are {}", list.len());
    Ok(list.get(number as usize))
}

pub fn text(bytes: Vector<u8>) -> String {
    String::from_utf8_lossy(bytes.bytes()).into_owned()
}

pub fn numbers(list: Vector<i32>) -> Vec<i64> {
    list.iter().map(i64::from).collect()
}

impl<'a> File<'a> {
    pub fn open(bytes: &'a Bytes) -> Result<Self> {
        ensure!(recognise(bytes), "it is not a TFLite file");
        let model = Model::verified(bytes).map_err(|error| {
            let cause = error.to_string();
            Error::invalid(format!("the TFLite file is truncated or damaged: {}", cause.lines().next().unwrap_or("")))
        })?;
        unsupported_if!(model.version() != 3, "the TFLite schema's version is {}, not 3", model.version());
        Ok(File { bytes, model, budget: Budget::for_file(bytes) })
    }

    /// Pays for the copy, since any number of operators may share one long name.
    pub fn text(&self, bytes: Vector<u8>) -> Result<String> {
        self.budget.spend(bytes.len()).map(|()| text(bytes))
    }

    /// The name of a builtin operator, or a custom operator's own, and whether it is custom.
    pub fn operator_name(&self, operator: Operator) -> Result<(String, bool)> {
        let code = item(self.model.operator_codes(), operator.opcode_index(), "operator code")?;
        let number = code.builtin_code().max(code.deprecated_builtin_code().into());
        Ok(match names::operator(number) {
            Some("CUSTOM") => (self.text(code.custom_code())?, true),
            Some(name) => (name.into(), false),
            None => (format!("builtin operator {number}"), false),
        })
    }

    /// Bytes that lie inside the flatbuffer or, where the offset is above 1, after it.
    fn stored(&self, inside: Vector<u8>, offset: u64, size: u64) -> Result<Bytes> {
        if offset <= 1 {
            return Ok(self.bytes.slice_ref(inside.bytes()));
        }
        let fits = offset.checked_add(size).is_some_and(|end| end <= self.bytes.len() as u64);
        ensure!(fits, "the file is truncated: {size} bytes at offset {offset} lie past its end");
        Ok(self.bytes.slice(offset as usize..(offset + size) as usize))
    }

    /// Empty unless the tensor is a constant.
    pub fn data(&self, tensor: Tensor) -> Result<Bytes> {
        unsupported_if!(tensor.external_buffer() != 0, "weights in another file are not supported");
        if tensor.buffer() == 0 { Ok(Bytes::new()) } else { self.buffer(tensor.buffer()) }
    }

    pub fn buffer(&self, number: u32) -> Result<Bytes> {
        let buffer = item(self.model.buffers(), number, "buffer")?;
        self.stored(buffer.data(), buffer.offset(), buffer.size())
    }

    pub fn custom_options(&self, operator: Operator) -> Result<Bytes> {
        let (offset, size) = (operator.large_custom_options_offset(), operator.large_custom_options_size());
        self.stored(operator.custom_options(), offset, size)
    }
}

impl Tensor<'_> {
    pub fn type_name(self) -> &'static str {
        names::element_type(self.ty()).unwrap_or("unknown")
    }

    pub fn is_complex(self) -> bool {
        self.type_name().starts_with("COMPLEX")
    }

    /// The shape in the file, with a last axis for the two parts of a complex number.
    pub fn stored_shape(self) -> Vec<i64> {
        numbers(self.shape()).into_iter().chain(self.is_complex().then_some(2)).collect()
    }

    /// The type of its elements, or of their parts. A resource's handle is a number, and the narrowest integers
    /// are unpacked.
    pub fn element_type(self) -> Result<Type> {
        Ok(match self.type_name() {
            "BOOL" => Type::Bool,
            "INT8" | "INT4" | "INT2" => Type::I8,
            "INT16" => Type::I16,
            "INT32" | "RESOURCE" => Type::I32,
            "INT64" => Type::I64,
            "UINT8" | "UINT4" => Type::U8,
            "UINT16" => Type::U16,
            "UINT32" => Type::U32,
            "UINT64" => Type::U64,
            "FLOAT16" => Type::F16,
            "BFLOAT16" => Type::Bf16,
            "FLOAT32" | "COMPLEX64" => Type::F32,
            "FLOAT64" | "COMPLEX128" => Type::F64,
            other => return Err(Error::unsupported(format!("{other} tensors are not supported"))),
        })
    }
}

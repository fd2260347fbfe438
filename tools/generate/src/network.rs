//! The compiled model: new tokens in, and the logits of the next one out.

use coco::{Error, Result, Scalar, Type};
use modelc_runtime::{Dim, ErrorKind, Session, Tensor};

/// The most tokens in one run. A run gives logits for each, which for a whole prompt could take gigabytes.
const MOST_TOKENS: usize = 256;

pub struct Network {
    session: Session,
    /// The type of a token, and how many a run takes.
    token: Type,
    most: usize,
    /// The output that has the logits.
    logits: usize,
}

fn failure(error: modelc_runtime::Error) -> Error {
    match error.kind() {
        ErrorKind::BadArgument | ErrorKind::BadValue => Error::usage(error.to_string()),
        _ => Error::machine(error.to_string()),
    }
}

impl Network {
    pub fn new(session: Session) -> Result<Network> {
        let entry = &session.library().entries()[0];
        let logits = entry.outputs.iter().position(|port| port.name == "logits").unwrap_or(0);
        let has_logits = entry.outputs.get(logits).is_some_and(|port| (2..=3).contains(&port.dims.len()));
        if let [tokens] = &entry.inputs[..]
            && let Some(token @ (Type::I32 | Type::I64)) = Type::from_code(tokens.dtype.code())
            && let [_, length @ (Dim::Open(_) | Dim::Fixed(1))] = &tokens.dims[..]
            && has_logits
        {
            let most = if *length == Dim::Fixed(1) { 1 } else { MOST_TOKENS };
            return Ok(Network { session, token, most, logits });
        }
        let names = Vec::from_iter(entry.inputs.iter().map(|port| format!("`{}`", port.name))).join(", ");
        Err(Error::unsupported(format!(
            "with --carry all, a language model takes only rows of tokens and gives logits, but this one takes {names}"
        )))
    }

    /// Goes on with these tokens, of which there is at least one.
    pub(crate) fn read(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        let (dtype, mut last) = (self.session.library().entries()[0].inputs[0].dtype, Vec::new());
        for part in tokens.chunks(self.most) {
            let bytes = |&token: &u32| i64::from(token).to_le_bytes().into_iter().take(self.token.bytes());
            let data: Vec<u8> = part.iter().flat_map(bytes).collect();
            let input = Tensor::from_bytes(dtype, &[1, part.len()], &data).map_err(failure)?;
            let logits = self.session.run(&[input]).map_err(failure)?.swap_remove(self.logits);
            let ty = Type::from_code(logits.dtype().code()).ok_or_else(|| Error::bug("the logits have no type"))?;
            let row = logits
                .bytes()
                .rchunks(logits.shape()[logits.shape().len() - 1].max(1) * ty.bytes())
                .next()
                .unwrap_or_default();
            last = match ty {
                Type::F32 => row.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
                _ => row.chunks(ty.bytes()).map(|bytes| Scalar::read(ty, bytes).to_f64() as f32).collect(),
            };
        }
        Ok(last)
    }
}

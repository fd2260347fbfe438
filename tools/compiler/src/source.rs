//! Maps a model's file and finds its format from its content.

use std::fs::File;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use coco::spec::{Device, Spec};
use coco::{Error, ErrorKind, Module, Result};
use memmap2::MmapOptions;
use ops::PortFlags;
use ops::metadata::Metadata;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Numerics, Options};

pub(crate) struct Source {
    bytes: Bytes,
    pub format: Format,
}

/// The format of a model's file.
#[derive(Clone, Copy)]
pub enum Format {
    /// A TensorFlow Lite flatbuffer.
    Tflite,
    /// An ONNX protobuf.
    Onnx,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = map(path, &MmapOptions::new())?;
        let refusal = |what: &str| Err(Error::invalid(format!("{} is {what}", path.display())));
        // TFLite has a signature. ONNX has none, so the other files that have one are told apart first.
        let format = match foreign(&bytes) {
            _ if tflite::recognise(&bytes) => Format::Tflite,
            Some(what) => return refusal(what),
            None if onnx::recognise(&bytes) => Format::Onnx,
            None => return refusal("neither a TFLite nor an ONNX model"),
        };
        Ok(Self { bytes, format })
    }

    /// The module, and the other files that it was read from.
    pub fn import(
        &self,
        path: &Path,
        flags: &PortFlags,
        options: &Options,
        spec: &Spec,
    ) -> Result<(Module, Vec<PathBuf>)> {
        let numerics = match options.numerics {
            // LiteRT's own arithmetic is in integers, which suit a microcontroller best.
            _ if !spec.has_floats() || spec.is_microcontroller() && matches!(self.format, Format::Tflite) => {
                ops::Numerics::Exact
            }
            Numerics::Standard | Numerics::Relaxed => ops::Numerics::Standard,
            Numerics::Exact => ops::Numerics::Exact,
        };
        // A GPU would spend more on the launches that round than its products gain.
        let (bytes, rounds) = (self.bytes.clone(), numerics == ops::Numerics::Standard && spec.device() == Device::Cpu);
        let module = match self.format {
            Format::Tflite => tflite::import(bytes, flags, numerics).map(|module| (module, Vec::new())),
            Format::Onnx => onnx::import(bytes, path.parent(), flags, numerics, rounds),
        };
        module.map_err(|error| if error.kind == ErrorKind::Usage { error } else { error.within(path.display()) })
    }

    pub fn outline(&self, path: &Path) -> Result<ops::outline::Outline> {
        let outline = match self.format {
            Format::Tflite => tflite::outline(self.bytes.clone()),
            Format::Onnx => onnx::outline(self.bytes.clone()),
        };
        outline.map_err(|error| error.within(path.display()))
    }

    pub fn metadata(&self, path: &Path) -> Result<Metadata> {
        let metadata = match self.format {
            Format::Tflite => tflite::metadata(self.bytes.clone()),
            Format::Onnx => onnx::metadata(self.bytes.clone()),
        };
        metadata.map_err(|error| error.within(path.display()))
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn sha256(&self) -> String {
        Sha256::digest(&self.bytes).iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn declarations(&self, path: &Path, all_tensors: bool) -> Result<Value> {
        let declarations = match self.format {
            Format::Tflite => tflite::declarations(self.bytes.clone(), all_tensors),
            Format::Onnx => onnx::declarations(self.bytes.clone()),
        };
        declarations.map_err(|error| error.within(path.display()))
    }

    /// The indices of each entry's tensors, which only TFLite has.
    pub fn declared_entries(&self) -> Result<Option<Value>> {
        matches!(self.format, Format::Tflite).then(|| tflite::declared_entries(self.bytes.clone())).transpose()
    }
}

pub(crate) fn map(path: &Path, options: &MmapOptions) -> Result<Bytes> {
    // A pipe cannot be mapped, and reading gives the right error for what is no file at all.
    if !path.is_file() {
        return files::read(path).map(Bytes::from);
    }
    // SAFETY: the mapping is only read, and like any compiler this one relies on its source not changing meanwhile.
    let mapping = File::open(path).and_then(|file| unsafe { options.map(&file) });
    mapping.map(Bytes::from_owner).map_err(|error| files::read_error(path, &error))
}

/// What a file is, if it is one of those that are often taken for a model.
fn foreign(bytes: &[u8]) -> Option<&'static str> {
    let head = &bytes[..bytes.len().min(1024)];
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    let holds = |part: &[u8]| head.windows(part.len()).any(|window| window == part);
    let zip = head.starts_with(b"PK\x03\x04");
    Some(match head {
        [] => "empty",
        _ if text.starts_with(b"version https://git-lfs") => "a Git LFS pointer, not the model; run `git lfs pull`",
        _ if text.starts_with(b"<!doctype html") || text.starts_with(b"<html") => {
            "an HTML page, not a model; download the raw file"
        }
        _ if zip && holds(b"data.pkl") => "a PyTorch file; export it with torch.onnx.export",
        _ if zip && holds(b"keras_version") => "a Keras file; convert it to TFLite or ONNX",
        _ if zip => "a zip archive; unpack the model from it",
        [0x80, 2..=5, ..] => "a Python pickle, such as a PyTorch file; export the model to ONNX",
        [0x89, b'H', b'D', b'F', ..] => "an HDF5 file, such as a Keras model; convert it to TFLite or ONNX",
        [0x1f, 0x8b, ..] => "compressed with gzip; unpack it",
        _ if head.starts_with(b"!<arch>\n") || head.starts_with(b"\x7fELF") && head.get(16) == Some(&1) => {
            "a static library or object, which only a linker takes; use the model, or compile it to a .so"
        }
        [0x7f, b'E', b'L', b'F', ..] => "a compiled library or program, not a model",
        [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => "a picture, not a model",
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => "a NumPy array, not a model",
        [b'G', b'G', b'U', b'F', ..] => "a GGUF file; modelc reads TFLite and ONNX",
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => "a safetensors file, which has no graph; export the model to ONNX",
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => "in ONNX Runtime's own format; use the .onnx file it was made from",
        _ => return None,
    })
}

//! Reads a file's metadata, and the labels in the zip archive that follows the model.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use bytes::Bytes;
use coco::{Error, Result};
use flatbuffers::{ForwardsUOffset, Vector, VerifierOptions};
use ops::ensure;
use ops::metadata::{self, Metadata, Port};
use zip::ZipArchive;

use super::entry::Entry;
use super::schema::metadata::{ModelMetadata, TensorMetadata};
use super::{File, text};

/// The kinds of associated file that hold labels.
const AXIS_LABELS: i8 = 2;
const VALUE_LABELS: i8 = 3;

/// The most bytes that the metadata may seem to have, since its tables may be shared, and the most of all its labels.
const LIMIT: usize = 1 << 22;

pub fn metadata(bytes: Bytes) -> Result<Metadata> {
    let file = File::open(&bytes)?;
    let mut reader = Reader { bytes: &bytes, archive: None, room: LIMIT, found: Metadata::default() };
    if let Some(named) = file.model.metadata().iter().find(|named| named.name().bytes() == b"TFLITE_METADATA") {
        let read = file.buffer(named.buffer()).and_then(|buffer| reader.model(&file, &buffer));
        reader.or_note(read);
    }
    Ok(reader.found)
}

struct Reader<'a> {
    bytes: &'a [u8],
    archive: Option<Option<ZipArchive<Cursor<&'a [u8]>>>>,
    /// The bytes of labels that may still be read.
    room: usize,
    found: Metadata,
}

impl Reader<'_> {
    fn or_note<T: Default>(&mut self, part: Result<T>) -> T {
        part.map_err(|error| self.found.faults.push(error.message)).unwrap_or_default()
    }

    fn model(&mut self, file: &File, buffer: &[u8]) -> Result<()> {
        ensure!(buffer.get(4..8) == Some(b"M001"), "it is of an unknown version");
        let options = VerifierOptions { max_apparent_size: LIMIT, ..VerifierOptions::default() };
        let model = flatbuffers::root_with_opts::<ModelMetadata>(&options, buffer);
        let model = model.map_err(|_| Error::invalid("it is damaged"))?;
        let properties = [
            ("name", model.name()),
            ("description", model.description()),
            ("version", model.version()),
            ("author", model.author()),
            ("license", model.license()),
        ];
        let stated = properties.into_iter().filter(|(_, value)| !value.is_empty());
        self.found.properties = stated.map(|(key, value)| (key.into(), text(value))).collect();
        let (main, entry) = (model.subgraphs().iter().next().unwrap_or_default(), Entry::all(file)?.remove(0));
        self.found.inputs = self.ports(entry.inputs()?, main.inputs())?;
        self.found.outputs = self.ports(entry.outputs()?, main.outputs())?;
        Ok(())
    }

    fn ports(
        &mut self,
        ports: Vec<(String, i32)>,
        tensors: Vector<ForwardsUOffset<TensorMetadata>>,
    ) -> Result<BTreeMap<String, Port>> {
        let (described, count) = (tensors.len(), ports.len());
        ensure!([0, count].contains(&described), "it describes {described} tensors where the model has {count}");
        Ok(ports.into_iter().zip(tensors).map(|((name, _), tensor)| (name, self.port(tensor))).collect())
    }

    fn port(&mut self, tensor: TensorMetadata) -> Port {
        let (mean, std) = self.or_note(normalisation(tensor));
        // Further files of a kind are translations.
        let [labels, value_labels] = [AXIS_LABELS, VALUE_LABELS].map(|kind| {
            let file = tensor.files().iter().find(|file| file.kind() == kind);
            let labels = file.map_or(Ok(Vec::new()), |file| self.labels(&text(file.name())));
            self.or_note(labels)
        });
        let sample_rate = Some(tensor.content().audio().sample_rate()).filter(|&rate| rate > 0);
        Port {
            description: text(tensor.description()),
            mean,
            std,
            sample_rate,
            labels,
            value_labels,
            ..Port::default()
        }
    }

    fn labels(&mut self, name: &str) -> Result<Vec<String>> {
        let archive = self.archive.get_or_insert_with(|| ZipArchive::new(Cursor::new(self.bytes)).ok());
        let member = archive.as_mut().and_then(|archive| archive.by_name(name).ok());
        let member = member.ok_or_else(|| Error::invalid(format!("the model's file does not hold `{name}`")))?;
        let mut bytes = Vec::new();
        let read = member.take(self.room as u64).read_to_end(&mut bytes);
        self.room -= bytes.len();
        ensure!(read.is_ok(), "`{name}` is damaged");
        ensure!(self.room > 0, "`{name}` takes the labels past {} MiB", LIMIT >> 20);
        Ok(metadata::labels(&String::from_utf8_lossy(&bytes)))
    }
}

/// The mean and the deviation.
fn normalisation(tensor: TensorMetadata) -> Result<(Vec<f64>, Vec<f64>)> {
    let mut units = tensor.process_units().iter().map(|unit| unit.normalisation());
    let unit = units.find(|unit| unit.mean().len() + unit.std().len() > 0).unwrap_or_default();
    let [mean, std] = [unit.mean(), unit.std()].map(|list| list.iter().map(f64::from).collect::<Vec<_>>());
    let is_usable = mean.iter().chain(&std).all(|number| number.is_finite()) && !std.contains(&0.0);
    ensure!(is_usable, "a mean or a deviation is not finite, or a deviation is 0");
    Ok((mean, std))
}

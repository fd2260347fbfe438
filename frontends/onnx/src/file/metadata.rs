//! Reads a file's `metadata_props`, and what ONNX's standard keys among them say of pictures.

use bytes::Bytes;
use coco::Result;
use ops::limits::Budget;
use ops::metadata::{Metadata, Port};

use super::{decode, proto};

/// The values of `Image.NominalPixelRange`, each with its black and its white.
const RANGES: [(&str, [f64; 2]); 4] = [
    ("NominalRange_0_255", [0.0, 255.0]),
    ("NominalRange_16_235", [16.0, 235.0]),
    ("Normalized_0_1", [0.0, 1.0]),
    ("Normalized_1_1", [-1.0, 1.0]),
];

pub fn metadata(bytes: Bytes) -> Result<Metadata> {
    let model = decode::model(bytes.clone(), &Budget::for_file(&bytes))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let properties = model.metadata_props.iter().map(|each| (text(&each.key), text(&each.value))).collect();
    let mut found = Metadata { properties, ..Metadata::default() };
    // ONNX compares these keys and their values without case.
    let value = |key: &str| found.properties.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|pair| pair.1);
    let bgr = value("Image.BitmapPixelFormat").is_some_and(|format| format.to_ascii_lowercase().starts_with("bgr"));
    let mut picture = Port { bgr, ..Port::default() };
    if let Some(name) = value("Image.NominalPixelRange") {
        match RANGES.iter().find(|range| range.0.eq_ignore_ascii_case(name)) {
            Some((_, [black, white])) => {
                let std = 255.0 / (white - black);
                (picture.mean, picture.std) = (vec![0.0 - black * std], vec![std]);
            }
            None => found.faults.push(format!("`{name}` is no Image.NominalPixelRange")),
        }
    }
    if let Some(graph) = model.graph.filter(|_| picture != Port::default()) {
        let may_be_picture = |port: &proto::ValueInfo| matches!(port.rank(), None | Some(3 | 4));
        let described = |port: &proto::ValueInfo| may_be_picture(port).then(|| (port.name.clone(), picture.clone()));
        found.inputs = graph.ports().into_iter().filter_map(described).collect();
        found.outputs = graph.output.iter().filter_map(described).collect();
    }
    Ok(found)
}

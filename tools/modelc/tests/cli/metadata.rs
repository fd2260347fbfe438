//! What a model's file says of its pictures and classes, in `modelc run`, `modelc inspect` and a library's details.

use std::fs;

use image::RgbImage;
use serde_json::{Value, json};

use crate::diff::built_by;
use crate::folder::Folder;
use crate::onnx::{F32, identity, with_properties};

/// Writes models whose first output is their picture of one pixel, as real values, and whose second is its brightest channel.
const CLASSIFIERS: &str = r#"
import pathlib, zipfile, flatbuffers, numpy
from ai_edge_litert import schema_py_generated as schema
from reference.tflite_builder import Tflite, options

def metadata(mean, std):
    b = flatbuffers.Builder()
    def table(**fields):
        b.StartObject(8)
        for name, value in fields.items():
            (b.PrependInt8Slot if name[0] == 'n' else b.PrependUOffsetTRelativeSlot)(int(name[1:]), value, 0)
        return b.EndObject()
    def tables(*items):
        b.StartVector(4, len(items), 4)
        [b.PrependUOffsetTRelative(item) for item in reversed(items)]
        return b.EndVector()
    floats = lambda values: b.CreateNumpyVector(numpy.float32(values))
    labelled = lambda kind: table(f6=tables(table(f0=b.CreateString('en.txt'), n2=kind), table(f0=b.CreateString('fr.txt'), n2=kind)))
    picture = table(f4=tables(table(n0=3, f1=table()), table(n0=1, f1=table(f0=floats(mean), f1=floats(std)))))
    graph = table(f2=tables(picture), f3=tables(labelled(2), labelled(3)))
    b.Finish(table(f0=b.CreateString('Tints'), f3=tables(graph)), b'M001')
    return bytes(b.Output())

def write(name, stated, scale=None, labels=True):
    t = Tflite()
    x = t.input(1, 1, 1, 3, dtype=numpy.uint8 if scale else numpy.float32)
    if scale:
        t.graph.tensors[x].quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[100 * (scale < 1)])
        x = t('DEQUANTIZE', x)
    y = t('RESHAPE', x, [1, 3])
    t.model.buffers.append(schema.BufferT(data=numpy.frombuffer(stated, numpy.uint8)))
    t.model.metadata = [schema.MetadataT('TFLITE_METADATA', len(t.model.buffers) - 1)]
    pathlib.Path(name).write_bytes(t.case(name, y, t('ARG_MAX', y, [1], dtype=numpy.int32, using=options('ArgMax', outputType=2))).model)
    if labels:
        with zipfile.ZipFile(name, 'a', zipfile.ZIP_DEFLATED) as archive:
            archive.writestr('fr.txt', 'rouge\nvert\nbleu')
            archive.writestr('en.txt', '\ufeffred\r\ngreen\r\nblue\r\n')

stated = metadata([100, 50, 0], [50])
write('float', stated)
write('quantised', stated, scale=0.25)
write('bytes', stated, scale=1)
write('stripped', stated, labels=False)
write('damaged', stated[:40])
write('zero', metadata([0], [0]))
"#;

fn with_pixel(folder: Folder) -> Folder {
    RgbImage::from_pixel(1, 1, [0, 255, 51].into()).save(folder.path("pixel.png")).unwrap();
    folder
}

#[track_caller]
fn check_values(run: &Value, expected: [f64; 3]) {
    let close = |n: usize| (run["outputs"][0]["values"][n].as_f64().unwrap() - expected[n]).abs() < 1e-5;
    assert!((0..3).all(close), "{run}");
}

#[test]
fn a_tflite_files_normalisation_and_labels_are_the_default() {
    let folder = with_pixel(built_by(CLASSIFIERS));
    let run = |line: &str| folder.json(&format!("run {line} -i pixel.png"));
    folder.succeeds("float");
    for model in ["float", "float.so"] {
        let found = run(model);
        check_values(&found, [-2.0, 4.1, 1.02]);
        let labels = [0, 1, 2].map(|place| &found["outputs"][0]["top"][0][place]["label"]);
        assert_eq!(
            (labels, &found["outputs"][1]["labels"]),
            ([&json!("green"), &json!("blue"), &json!("red")], &json!(["green"]))
        );
        let text = folder.succeeds(&format!("inspect {model}"));
        for part in ["name: Tints", "mean [100, 50, 0], deviation [50]", "3 labels: red, green, blue"] {
            assert!(text.contains(part), "{text}");
        }
    }
    check_values(&run("float.so --range 0,1"), [0.0, 1.0, 0.2]);
    check_values(&run("quantised"), [-2.0, 4.0, 1.0]);
    check_values(&run("bytes"), [0.0, 255.0, 51.0]);
    folder.write("own.txt", "r\ng\nb");
    assert_eq!(run("float.so --labels own.txt --top 1")["outputs"][0]["top"][0][0]["label"], "g");

    for (model, cause, expected) in [
        ("stripped", "does not hold `en.txt`", [-2.0, 4.1, 1.02]),
        ("damaged", "damaged", [0.0, 1.0, 0.2]),
        ("zero", "a deviation is 0", [0.0, 1.0, 0.2]),
    ] {
        let (found, warning) = folder.exits(&format!("run {model} -i pixel.png --json"), 0);
        assert!(warning.contains(cause), "{warning}");
        check_values(&serde_json::from_str(&found).unwrap(), expected);
    }
}

#[test]
fn a_published_models_metadata_is_read() {
    let folder = Folder::new();
    fs::copy(models::fetch("face_detect_f16").unwrap(), folder.path("face.tflite")).unwrap();
    let stated = &folder.json("inspect face.tflite")["metadata"]["inputs"]["input"];
    assert_eq!([&stated["mean"], &stated["std"]], [&json!([127.5]); 2]);
}

#[test]
fn onnx_properties_are_shown_and_say_how_pictures_are_stored() {
    let properties =
        [("image.bitmappixelformat", "Bgr8"), ("Image.NominalPixelRange", "Normalized_1_1"), ("by", "\x1b\0é")];
    let folder = with_pixel(Folder::with(with_properties(identity(F32, "1,3,1,1"), &properties)));
    folder.succeeds("model.onnx");
    check_values(&folder.json("run model.so -i pixel.png -o back.png --output-range -1,1"), [-0.6, 1.0, -1.0]);
    assert_eq!(image::open(folder.path("back.png")).unwrap().into_bytes(), [0, 255, 51]);
    check_values(&folder.json("run model.so -i pixel.png --rgb"), [-1.0, 1.0, -0.6]);
    for file in ["model.onnx", "model.so"] {
        assert_eq!(folder.json(&format!("inspect {file}"))["metadata"]["properties"]["by"], "\x1b\0é");
        assert!(folder.succeeds(&format!("inspect {file}")).contains(r"by: \u{1b}\u{0}é"));
    }
}

//! `modelc diff` and `modelc run` on a model with several entries.

use serde_json::json;

use crate::diff::{built_by, differs};

/// Writes models whose main graph adds a variable to its input, and whose entry `write` scales its own into that variable.
/// They have no names of tensors, and differ in one weight of `write`.
const MODELS: &str = "
import pathlib
from ai_edge_litert import schema_py_generated as schema
from reference.tflite_builder import Tflite, options
from reference.tflite_control import handle, initialise, read
for name, change in (('model', 0), ('changed', 0.5)):
    t = Tflite()
    initialise(t)
    with t.nested() as other:
        given, weights = t.input(4, 3), t.weights(5, 3)
        weights[1, 2] += change
        scaled = t('FULLY_CONNECTED', given, weights, using=options('FullyConnected'))
        t.many('ASSIGN_VARIABLE', 0, handle(t, 'v'), scaled)
        t.graph.outputs = [negated := t('NEG', scaled)]
    ports = [schema.TensorMapT('value', given)], [schema.TensorMapT('negated', negated)]
    t.model.signatureDefs = [schema.SignatureDefT(*ports, 'write', other)]
    y = t('ADD', read(t, handle(t, 'v'), 4, 5), t.input(4, 5))
    for graph in t.model.subgraphs:
        for tensor in graph.tensors:
            tensor.name = None
    pathlib.Path(name + '.tflite').write_bytes(t.case(name, y).model)
";

#[test]
fn every_entry_is_compared_with_the_state_that_they_share() {
    let folder = built_by(MODELS);
    folder.succeeds("changed.tflite");
    for reference in ["litert-reference", "interpreter"] {
        let line = format!("model.tflite --against {reference} --python ./python");
        let right = folder.json(&format!("diff {line} --layers"));
        assert_eq!([0, 1].map(|n| &right["outputs"][n]["entry"]), ["main", "write"]);
        let layers = right["layers"]["all"].as_array().unwrap();
        assert!(layers.iter().any(|layer| layer["entry"] == "write" && layer["tensor"].is_string()), "{right}");
        assert_eq!(right["notes"], json!([]));

        let found = differs(&folder, &format!("{line} --library changed.so --layers"));
        assert_eq!([0, 1, 2].map(|n| &found["samples"][n]["agrees"]), [true, false, false]);
        let wrong = &found["layers"]["first_wrong"];
        assert!(wrong["entry"] == "write" && wrong["nodes"].to_string().contains("FULLY_CONNECTED"), "{found}");
    }
    let line = "diff model.tflite --against interpreter --library changed.so";
    assert!(folder.exits(line, 1).0.contains("first on write: seed 0"));
    folder.succeeds(&format!("{line} --entry main"));
    folder.write_npy("zeros.npy", &ndarray::Array2::<f32>::zeros((4, 3)));
    folder.succeeds(&format!("{line} --entry write -i zeros.npy"));
    assert_eq!(folder.json("run changed.so --entry write")["outputs"][0]["name"], "negated");
    folder.fails("run changed.so --entry other", 2, "the entries are `main`, `write`");
}

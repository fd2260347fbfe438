//! A comparison as JSON. A figure that is not finite is null.

use compare::Tolerance;
use serde_json::{Value, json};

use crate::Comparison;
use crate::comparison::{Output, Worst};
use crate::layers::{Fault, Layer};

impl Comparison<'_> {
    pub fn json(&self) -> Value {
        let of_entry = |entry: usize, mut item: Value| {
            item["entry"] = self.entries[entry].name.as_str().into();
            item
        };
        let samples =
            self.samples.iter().map(|each| of_entry(each.entry, json!({ "label": each.label, "agrees": each.agrees })));
        let outputs =
            self.outputs.iter().filter_map(|each| Some(of_entry(each.entry, output(each, each.worst.as_ref()?))));
        let mut json = json!({
            "agrees": self.agrees(),
            "reference": { "name": self.reference.against.to_string(), "version": self.reference.version },
            "samples": samples.collect::<Value>(),
            "outputs": outputs.collect::<Value>(),
            "unexplained": self.unexplained,
            "notes": self.notes,
        });
        if let Some(found) = self.culprit().map(|(found, _)| found).or(self.layers.first()) {
            let all =
                self.layers.iter().flat_map(|found| found.layers.iter().map(|each| of_entry(found.entry, layer(each))));
            json["layers"] = json!({
                "reference": found.against.to_string(),
                "sample": found.sample,
                "first_wrong": found.culprit().map(|each| of_entry(found.entry, layer(each))),
                "all": all.collect::<Value>(),
            });
        }
        json
    }
}

fn output(output: &Output, worst: &Worst) -> Value {
    let elements = output.worst_elements().into_iter();
    let elements = elements.map(|each| json!({ "index": each.index, "library": each.got, "reference": each.expected }));
    let (found, ranking) = (output.difference.as_ref(), Some(output.ranking).filter(|ranking| ranking.rows > 0));
    json!({
        "name": output.name,
        "agrees": worst.agrees,
        "type": worst.got.ty.name(),
        "shape": worst.got.shape,
        "reference_type": worst.expected.ty.name(),
        "reference_shape": worst.expected.shape,
        "relative_l2": found.map(|found| found.relative_l2()),
        "largest_absolute": found.map(|found| found.largest_absolute),
        "largest_relative": found.map(|found| found.largest_relative),
        "cosine": found.map(|found| found.cosine),
        "steps": found.and_then(|found| found.steps),
        "nans": found.map(|found| found.nans),
        "reference_nans": found.map(|found| found.expected_nans),
        "misplaced": found.map(|found| found.misplaced),
        "top_1": ranking.map(|ranking| ranking.top_1 as f64 / ranking.rows as f64),
        "top_5": ranking.map(|ranking| ranking.top_5 as f64 / ranking.rows as f64),
        "tolerance": match output.tolerance {
            Tolerance::Norm { relative, absolute } => json!({ "relative": relative, "absolute": absolute }),
            Tolerance::Steps(steps) => json!({ "steps": steps }),
        },
        "worst_sample": worst.sample,
        "worst_elements": elements.collect::<Value>(),
    })
}

fn layer(layer: &Layer) -> Value {
    let [own, inherited, total] = layer.errors();
    let fault = layer.fault().map(|fault| match fault {
        Fault::Kernel => "kernel",
        Fault::Translation => "translation",
    });
    json!({
        "nodes": layer.nodes,
        "tensor": layer.tensor,
        "type": layer.ty.name(),
        "shape": layer.shape,
        "own": own,
        "inherited": inherited,
        "total": total,
        "steps": layer.steps().map(|[own, inherited, total]| json!({ "own": own, "inherited": inherited, "total": total })),
        "fault": fault,
    })
}

//! Measures the manifest's models with `modelc`, and rewrites the figures of the performance page.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, io, thread};

use serde_json::Value;

use crate::{MANIFEST, fetch};

/// The figures lie between these two lines of the page.
const MARKS: [&str; 2] = ["<!-- `make bench` writes from here -->\n", "<!-- to here -->\n"];
/// For the models whose files leave dimensions open.
const SHAPES: [(&str, &str); 2] = [("ppocr_cls", "1,3,48,192"), ("ppocr_det", "1,3,640,640")];
const PEERS: [&str; 3] = ["litert", "onnxruntime", "openvino"];
/// Past this, models of this size gain little.
const MOST_THREADS: usize = 4;

struct Measured {
    name: String,
    compile_seconds: f64,
    /// What `modelc bench --json` gives for each thread count.
    results: Vec<Value>,
}

/// With no `names`, every model is measured. The page changes only if all of them can be.
pub fn write_performance(modelc: &Path, page: &Path, names: &[&str]) -> io::Result<()> {
    let old = fs::read_to_string(page)?;
    let unmarked = || io::Error::other(format!("{} lacks the lines {MARKS:?}", page.display()));
    let (before, rest) = old.split_once(MARKS[0]).ok_or_else(unmarked)?;
    let (_, after) = rest.split_once(MARKS[1]).ok_or_else(unmarked)?;
    let models = MANIFEST.iter().filter(|entry| entry.path.ends_with(".tflite") || entry.path.ends_with(".onnx"));
    let names = if names.is_empty() { models.map(|entry| entry.name).collect() } else { names.to_vec() };
    let cores = thread::available_parallelism()?.get();
    let threads = if cores == 1 { "1".into() } else { format!("1,{}", cores.min(MOST_THREADS)) };
    let measured = names.iter().map(|name| measure(modelc, name, &threads)).collect::<io::Result<Vec<_>>>()?;
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let brand = cpus.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    let targets = json(Command::new(modelc).arg("inspect").arg(fetch(names[0])?))?["targets"].take();
    let machine = format!(
        "Processor: {} (`{}`, {}-bit vectors), {cores} cores.",
        brand.unwrap_or(std::env::consts::ARCH),
        targets[0]["processor"].as_str().unwrap_or("generic"),
        targets[0]["vector_bits"]
    );
    fs::write(page, [before, MARKS[0], "\n", &machine, &figures(&measured), "\n", MARKS[1], after].concat())
}

fn json(command: &mut Command) -> io::Result<Value> {
    let output = command.arg("--json").stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stdout))));
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn measure(modelc: &Path, name: &str, threads: &str) -> io::Result<Measured> {
    eprintln!("measuring {name}");
    let (model, folder) = (fetch(name)?, tempfile::tempdir()?);
    let shape = || SHAPES.iter().filter(|row| row.0 == name).flat_map(|row| ["--shape", row.1]);
    let start = Instant::now();
    json(Command::new(modelc).arg(&model).args(shape()).arg("-o").arg(folder.path().join("model.so")))?;
    let compile_seconds = start.elapsed().as_secs_f64();
    let flags = ["--threads", threads, "--against", &PEERS.join(",")];
    let mut report = json(Command::new(modelc).arg("bench").arg(&model).args(shape()).args(flags))?;
    Ok(Measured { name: name.into(), compile_seconds, results: serde_json::from_value(report["results"].take())? })
}

fn peers(result: &Value) -> &[Value] {
    result["peers"].as_array().map_or(&[], Vec::as_slice)
}

fn milliseconds(seconds: &Value) -> String {
    seconds.as_f64().map_or(String::new(), |seconds| format!("{:.3}", seconds * 1e3))
}

fn figures(measured: &[Measured]) -> String {
    let all = measured.iter().flat_map(|model| &model.results).flat_map(peers);
    let versions = all.filter_map(|peer| Some(format!("{} {}", peer["name"].as_str()?, peer["version"].as_str()?)));
    let mut text = format!("\nPeers: {}.\n", Vec::from_iter(BTreeSet::from_iter(versions)).join(", "));
    for (place, first) in measured[0].results.iter().enumerate() {
        text += &format!("\n### Threads: {}\n\n", first["threads"]);
        text += "| Model | modelc, ms | LiteRT, ms | ONNX Runtime, ms | OpenVINO, ms | Speed over the fastest peer |\n";
        text += "|---|--:|--:|--:|--:|--:|\n";
        let mut logarithms = 0.0;
        for Measured { name, results, .. } in measured {
            let cell = |peer: &Value| match peer["status"].as_str() {
                Some("timed" | "inapplicable") => milliseconds(&peer["median_seconds"]),
                status => status.unwrap_or_default().into(),
            };
            let (result, peers) = (&results[place], peers(&results[place]));
            let ratio = peers.iter().filter_map(|peer| peer["ratio"].as_f64()).fold(f64::NAN, f64::min);
            let cells = peers.iter().map(cell).collect::<Vec<_>>().join(" | ");
            let own = milliseconds(&result["modelc"]["median_seconds"]);
            text += &format!("| `{name}` | {own} | {cells} | {ratio:.2} |\n");
            logarithms += ratio.ln();
        }
        text += &format!("| Geometric mean | | | | | {:.2} |\n", (logarithms / measured.len() as f64).exp());
    }
    text += "\n### Compiling, starting and memory\n\n";
    text += "| Model | Compile, s | Load, ms | First run, ms | Memory, MiB |\n|---|--:|--:|--:|--:|\n";
    for Measured { name, compile_seconds, results } in measured {
        let own = &results[0]["modelc"];
        let (load, first) = (milliseconds(&own["load_seconds"]), milliseconds(&own["first_run_seconds"]));
        let memory = own["peak_bytes"].as_f64().unwrap_or(f64::NAN) / f64::from(1 << 20);
        text += &format!("| `{name}` | {compile_seconds:.1} | {load} | {first} | {memory:.1} |\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_model_meets_its_fastest_peer_and_a_failure_shows() {
        let timed = |ratio: f64| json!({ "status": "timed", "median_seconds": ratio / 1e3, "ratio": ratio });
        let model = |name: &str, last: Value| {
            let peers = json!([timed(8.0), { "status": "inapplicable" }, last]);
            let results = vec![json!({ "threads": 1, "modelc": { "median_seconds": 0.001 }, "peers": peers })];
            Measured { name: name.into(), compile_seconds: 1.0, results }
        };
        let text = figures(&[model("a", timed(2.0)), model("b", json!({ "status": "failed" }))]);
        let rows = "| `a` | 1.000 | 8.000 |  | 2.000 | 2.00 |\n| `b` | 1.000 | 8.000 |  | failed | 8.00 |\n";
        assert!(text.contains(&format!("{rows}| Geometric mean | | | | | 4.00 |\n")), "{text}");
    }
}

//! Measures the manifest's models with `modelc`, and rewrites the figures of the performance page.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, io, thread};

use serde_json::Value;

use crate::{MANIFEST, fetch};

/// For the models whose files leave dimensions open.
const FLAGS: [(&str, &str); 3] = [
    ("ppocr_cls", "--shape 1,3,48,192"),
    ("ppocr_det", "--shape 1,3,640,640"),
    ("minilm", "--dim batch_size=1 --dim sequence_length=128"),
];
const PEERS: [&str; 3] = ["litert", "onnxruntime", "openvino"];
/// Past this, models of this size gain little.
const MOST_THREADS: usize = 4;

struct Measured {
    name: String,
    compile_seconds: f64,
    share_of_peak: f64,
    /// What `modelc bench --json` gives for each thread count.
    results: Vec<Value>,
}

/// Measures the manifest's models of these names, or all of them.
pub fn measure_manifest(modelc: &Path, page: &Path, names: &[&str]) -> io::Result<()> {
    let models = MANIFEST.iter().filter(|entry| entry.is_model());
    let names = if names.is_empty() { models.map(|entry| entry.name).collect() } else { names.to_vec() };
    let command = |name: &&str| {
        let flags = FLAGS.iter().filter(|row| row.0 == *name).flat_map(|row| row.1.split(' ').map(String::from));
        Ok([fetch(name)?.display().to_string()].into_iter().chain(flags).collect())
    };
    write(modelc, page, "the manifest", &names.iter().map(command).collect::<io::Result<Vec<_>>>()?)
}

/// Measures the models of a list, in which each line is a file and the flags to compile it with.
pub fn measure_list(modelc: &Path, page: &Path, list: &Path) -> io::Result<()> {
    let words = |line: &str| line.split_whitespace().map(String::from).collect::<Vec<_>>();
    write(
        modelc,
        page,
        "a list",
        &fs::read_to_string(list)?.lines().map(words).filter(|line| !line.is_empty()).collect::<Vec<_>>(),
    )
}

/// Rewrites one block of the page, but only if all the models can be measured.
fn write(modelc: &Path, page: &Path, block: &str, models: &[Vec<String>]) -> io::Result<()> {
    let (old, marks) = (
        fs::read_to_string(page)?,
        [&format!("<!-- `make bench` writes {block} from here -->\n"), "<!-- to here -->\n"],
    );
    let unmarked = || io::Error::other(format!("{} lacks the lines {marks:?}", page.display()));
    let (before, rest) = old.split_once(marks[0]).ok_or_else(unmarked)?;
    let (_, after) = rest.split_once(marks[1]).ok_or_else(unmarked)?;
    let first = models.first().ok_or_else(|| io::Error::other("there is no model to measure"))?;
    let cores = thread::available_parallelism()?.get();
    let threads = if cores == 1 { "1".into() } else { format!("1,{}", cores.min(MOST_THREADS)) };
    let measured = models.iter().map(|model| measure(modelc, model, &threads)).collect::<io::Result<Vec<_>>>()?;
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let brand = cpus.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    let targets = json(Command::new(modelc).arg("inspect").args(first))?["targets"].take();
    let machine = format!(
        "Processor: {} (`{}`, {}-bit vectors), {cores} cores.",
        brand.unwrap_or(std::env::consts::ARCH),
        targets[0]["processor"].as_str().unwrap_or("generic"),
        targets[0]["vector_bits"]
    );
    fs::write(page, [before, marks[0], "\n", &machine, &figures(&measured), "\n", marks[1], after].concat())
}

fn json(command: &mut Command) -> io::Result<Value> {
    let output = command.arg("--json").stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stdout))));
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn measure(modelc: &Path, model: &[String], threads: &str) -> io::Result<Measured> {
    let name = Path::new(&model[0]).file_stem().unwrap_or_default().display().to_string();
    eprintln!("measuring {name}");
    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    json(Command::new(modelc).args(model).arg("-o").arg(folder.path().join("model.so")))?;
    let compile_seconds = start.elapsed().as_secs_f64();
    let flags = ["--threads", threads, "--against", &PEERS.join(",")];
    let mut report = json(Command::new(modelc).arg("bench").args(model).args(flags))?;
    let profile = json(Command::new(modelc).arg("bench").args(model).args(["--profile", "--seconds", "0.1"]))?;
    let share_of_peak = share_of_peak(&profile["results"][0]["profile"]);
    Ok(Measured { name, compile_seconds, share_of_peak, results: serde_json::from_value(report["results"].take())? })
}

/// The share of the kernels' time that is not lost against the machine's peaks.
fn share_of_peak(profile: &Value) -> f64 {
    let lost = profile["kernels"].as_array().into_iter().flatten().filter_map(|kernel| kernel["lost_seconds"].as_f64());
    1.0 - lost.sum::<f64>() / profile["kernel_seconds"].as_f64().unwrap_or(f64::NAN)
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
    let counts = || measured[0].results.iter().map(|result| &result["threads"]);
    text += "\n| Model | modelc, ms | LiteRT or ONNX Runtime, ms | OpenVINO, ms | Share of peak |";
    text.extend(counts().map(|threads| format!(" Speed on {threads} |")));
    text += &format!("\n|---|{}\n", "--:|".repeat(4 + counts().count()));
    let speed =
        |result: &Value| peers(result).iter().filter_map(|peer| peer["ratio"].as_f64()).fold(f64::NAN, f64::min);
    let cell = |peer: &Value| match peer["status"].as_str() {
        Some("timed") => milliseconds(&peer["median_seconds"]),
        status => status.unwrap_or_default().into(),
    };
    // The format's own interpreter comes first.
    let applicable = |result: &Value| {
        peers(result).iter().filter(|peer| peer["status"] != "inapplicable").cloned().collect::<Vec<_>>()
    };
    for Measured { name, share_of_peak, results, .. } in measured {
        let own = milliseconds(&results[0]["modelc"]["median_seconds"]);
        let others = applicable(&results[0]).iter().map(cell).collect::<Vec<_>>().join(" | ");
        let speeds: String = results.iter().map(|result| format!(" {:.2} |", speed(result))).collect();
        text += &format!("| `{name}` | {own} | {others} | {:.0}% |{speeds}\n", share_of_peak * 100.0);
    }
    let mean = |n: usize| {
        (measured.iter().map(|model| speed(&model.results[n]).ln()).sum::<f64>() / measured.len() as f64).exp()
    };
    text += "| Geometric mean | | | | |";
    text.extend((0..counts().count()).map(|n| format!(" **{:.2}** |", mean(n))));
    text += "\n\n| Model | Compile, s | Load, ms | First run, ms | Memory, MiB | LiteRT's or ONNX Runtime's, MiB |\n";
    text += "|---|--:|--:|--:|--:|--:|\n";
    for Measured { name, compile_seconds, results, .. } in measured {
        let own = &results[0]["modelc"];
        let (load, first) = (milliseconds(&own["load_seconds"]), milliseconds(&own["first_run_seconds"]));
        let memory = |engine: &Value| engine["peak_bytes"].as_f64().unwrap_or(f64::NAN) / f64::from(1 << 20);
        let (own, other) = (memory(own), applicable(&results[0]).first().map_or(f64::NAN, memory));
        text += &format!("| `{name}` | {compile_seconds:.1} | {load} | {first} | {own:.1} | {other:.1} |\n");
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
            Measured { name: name.into(), compile_seconds: 1.0, share_of_peak: 0.5, results }
        };
        let text = figures(&[model("a", timed(2.0)), model("b", json!({ "status": "failed" }))]);
        let rows = "| `a` | 1.000 | 8.000 | 2.000 | 50% | 2.00 |\n| `b` | 1.000 | 8.000 | failed | 50% | 8.00 |\n";
        assert!(text.contains(&format!("{rows}| Geometric mean | | | | | **4.00** |\n")), "{text}");
    }
}

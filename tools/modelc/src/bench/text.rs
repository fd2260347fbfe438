//! Shows benchmarks and profiles as tables.

use bench::{Benchmark, Bound, Latency, Outcome, Profile};
use indicatif::HumanBytes;

use crate::print;
use crate::table::{metric, row, table};

/// The columns that a profile's lines fit in. `--json` has the names whole.
const WIDTH: usize = 120;

pub fn benchmarks(benchmarks: &[Benchmark]) -> String {
    let mut rows = vec![row(&["threads", "engine", "load", "first run", "median", "99th", "memory"])];
    let mut notes = Vec::new();
    for benchmark in benchmarks {
        rows.push(figures(benchmark.threads, "modelc", &benchmark.modelc));
        for peer in &benchmark.peers {
            let (status, reason) = match &peer.outcome {
                Outcome::Timed { version, latency, ratio, .. } => {
                    let figures = figures(benchmark.threads, &format!("{} {version}", peer.name), latency);
                    rows.push([figures, vec![format!("{ratio:.2}x")]].concat());
                    rows[0].resize(8, "modelc's speed".into());
                    continue;
                }
                Outcome::Inapplicable { reason } => ("does not apply", reason),
                Outcome::Missing { reason } => ("is missing", reason),
                Outcome::Failed { reason } => ("failed", reason),
            };
            let note = format!("{} {status}: {}\n", peer.name, print::name(&reason.replace("\n ", "")));
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    table(&rows, &[1]) + &notes.concat()
}

fn figures(threads: usize, engine: &str, latency: &Latency) -> Vec<String> {
    let times = [latency.load_seconds, latency.first_run_seconds, latency.median_seconds, latency.p99_seconds];
    let times = times.map(seconds).to_vec();
    [vec![threads.to_string(), engine.into()], times, vec![HumanBytes(latency.peak_bytes).to_string()]].concat()
}

fn seconds(time: f64) -> String {
    metric(time) + "s"
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn clipped(text: &str, width: usize) -> String {
    if text.chars().count() <= width { text.into() } else { text.chars().take(width - 1).chain(['…']).collect() }
}

pub fn profile(threads: usize, profile: &Profile) -> String {
    let Profile { on_gpu, peaks, run_seconds, kernel_seconds, kernels } = profile;
    let mut rows = vec![row(&["step", "lost", "time", "peak", "of", "busy", "mul-adds", "bytes", "tasks", "loops"])];
    for kernel in kernels {
        let join = |extents: &[i64]| extents.iter().map(i64::to_string).collect::<Vec<_>>().join("x");
        let reduction =
            if kernel.reduction.is_empty() { String::new() } else { format!("/{}", join(&kernel.reduction)) };
        let calls = if kernel.calls == 1 { String::new() } else { format!(", {} times", kernel.calls) };
        rows.push(vec![
            kernel.step.to_string(),
            seconds(kernel.lost_seconds),
            seconds(kernel.seconds),
            percent(kernel.share_of_peak),
            if kernel.bound == Bound::Arithmetic { "arithmetic" } else { "memory" }.into(),
            percent(kernel.busy),
            metric(kernel.multiply_adds),
            metric(kernel.bytes) + "B",
            kernel.tasks.to_string(),
            format!("{}{reduction}{calls}", join(&kernel.extents)),
        ]);
    }
    let figures = table(&rows, &[4, 9]);
    let mut lines: Vec<String> = figures.lines().take(1).map(String::from).collect();
    for (line, kernel) in figures.lines().skip(1).zip(kernels) {
        let (schedule, nodes) = (kernel.schedule.replace("_then_", "+"), print::name(&kernel.nodes));
        lines.extend([line.into(), format!("      {}: {nodes}", clipped(&schedule, WIDTH / 2))]);
    }
    let rate = |&(bytes, rate): &(usize, f64)| format!("{}B/s in {}", metric(rate), HumanBytes(bytes as u64));
    let rates: Vec<String> = peaks.bytes_per_second.iter().map(rate).collect();
    let machine = if *on_gpu {
        "on the GPU, where a peak is the best that a kernel reached".into()
    } else {
        format!("threads: {threads}")
    };
    format!(
        "\n{machine}\narithmetic peak: {} multiply-adds/s\nmemory peaks: {}\n\
         {} kernels take {}, which is {} of an ordinary run's {}, and lose {}\n\n{}",
        metric(peaks.multiply_adds_per_second),
        rates.chunks(4).map(|rates| rates.join(", ")).collect::<Vec<_>>().join(",\n  ").replace(".00 ", " "),
        kernels.len(),
        seconds(*kernel_seconds),
        percent(kernel_seconds / run_seconds),
        seconds(*run_seconds),
        seconds(kernels.iter().map(|kernel| kernel.lost_seconds).sum()),
        lines.iter().map(|line| clipped(line, WIDTH) + "\n").collect::<String>(),
    )
}

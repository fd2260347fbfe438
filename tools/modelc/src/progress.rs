//! The progress bar, which shows only on a terminal, and compiling with one.

use std::path::Path;

use coco::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use modelc_compiler::{Artifact, Event, Options, compile_watched};

use crate::print;

const STEPS: f64 = 1000.0;

pub fn bar(stream: ProgressDrawTarget) -> ProgressBar {
    let style = ProgressStyle::with_template("[{bar:30}] {elapsed:>3} {wide_msg}").expect("the template is valid");
    ProgressBar::with_draw_target(Some(STEPS as u64), stream).with_style(style.progress_chars("=> "))
}

/// Fixed points go back to earlier passes, and the bar does not.
pub fn show(bar: &ProgressBar, stage: &str, fraction: f64) {
    bar.set_position(bar.position().max((fraction * STEPS) as u64));
    bar.set_message(stage.to_owned());
}

pub fn compile(model: &Path, options: &Options, stream: ProgressDrawTarget) -> Result<Artifact> {
    let bar = bar(stream);
    let artifact = compile_watched(model, options, |event| match event {
        Event::Progress { stage, fraction, .. } => {
            show(&bar, stage, fraction);
            if fraction >= 1.0 {
                crate::memory::return_freed_pages();
            }
        }
        Event::Dump(text) => bar.suspend(|| print::aside(text)),
        _ => {}
    });
    bar.finish_and_clear();
    Ok(artifact?)
}

//! Compiles with a progress bar, which shows only on a terminal.

use std::path::Path;

use coco::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use modelc_compiler::{Artifact, Event, Options, compile_watched};

use crate::print;

const STEPS: f64 = 1000.0;

pub fn compile(model: &Path, options: &Options, stream: ProgressDrawTarget) -> Result<Artifact> {
    let style = ProgressStyle::with_template("[{bar:30}] {elapsed:>3} {wide_msg}").expect("the template is valid");
    let bar = ProgressBar::with_draw_target(Some(STEPS as u64), stream).with_style(style.progress_chars("=> "));
    let artifact = compile_watched(model, options, |event| match event {
        Event::Progress { stage, fraction, .. } => {
            // Fixed points go back to earlier passes, and the bar does not.
            bar.set_position(bar.position().max((fraction * STEPS) as u64));
            bar.set_message(stage.to_owned());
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

//! Makes text with a language model that is compiled with `--carry all`, so that a run takes only the new tokens.

mod chat;
mod folder;
mod network;
mod sampling;
mod text;

use std::time::Instant;

use coco::{Error, Result};

pub use folder::Folder;
pub use network::Network;
pub use sampling::Sampling;
use text::Text;

pub enum Prompt {
    /// Continued as it is.
    Text(String),
    /// A list of objects with a `role` and a `content`, for the model's chat template.
    Messages(serde_json::Value),
}

pub struct Request {
    pub prompt: Vec<u32>,
    pub most_tokens: usize,
    pub sampling: Sampling,
    /// The text ends before the first of these.
    pub stops: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// At a stop token or one of the request's texts.
    Stop,
    /// At the request's limit or the end of the model's context.
    Length,
}

pub struct Outcome {
    /// Without the stop token.
    pub tokens: Vec<u32>,
    pub text: String,
    pub ending: Ending,
    /// Tokens a second, in reading the prompt and afterwards. There is no second rate without a run after the prompt's.
    pub rates: (f64, Option<f64>),
}

/// Calls `emit` with each new piece of the text, until that gives false.
pub fn generate(
    folder: &Folder,
    network: &mut Network,
    request: &Request,
    mut emit: impl FnMut(&str) -> Result<bool>,
) -> Result<Outcome> {
    let Request { prompt, sampling, .. } = request;
    // The last token is never read, so it needs no place in the context.
    let room = folder.context().map_or(Some(usize::MAX), |context| Some(context.checked_sub(prompt.len())? + 1));
    let room = room.ok_or_else(|| {
        let context = folder.context().unwrap_or(0);
        Error::usage(format!("the prompt has {} tokens, and the model takes at most {context}", prompt.len()))
    })?;
    let (mut text, mut random) = (Text::new(&folder.tokenizer, prompt, &request.stops)?, sampling.random());
    let (stops, start, mut tokens) = (folder.stop_tokens(), Instant::now(), Vec::new());
    let mut logits = network.read(prompt)?;
    let (prompt_seconds, start, mut runs) = (start.elapsed().as_secs_f64(), Instant::now(), 0);
    let ending = loop {
        let token = sampling.choose(&logits, &mut random)?;
        if stops.contains(&token) {
            break Ending::Stop;
        }
        tokens.push(token);
        if !emit(text.push(token)?)? || text.is_stopped() {
            break Ending::Stop;
        }
        if tokens.len() >= request.most_tokens.min(room) {
            break Ending::Length;
        }
        (logits, runs) = (network.read(&[token])?, runs + 1);
    };
    let rates =
        (prompt.len() as f64 / prompt_seconds, (runs > 0).then(|| f64::from(runs) / start.elapsed().as_secs_f64()));
    emit(text.rest())?;
    Ok(Outcome { tokens, text: text.whole, ending, rates })
}

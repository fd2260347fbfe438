//! Turns tokens into text as they come. It holds back a part of a character, and what may be the start of a stop.

use coco::{Error, Result};
use tokenizers::{
    DecodeStream, DecoderWrapper, ModelWrapper, NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper, Tokenizer,
};

/// The prompt's last tokens that are decoded too. A tokenizer may drop the space before its first word.
const CONTEXT: usize = 8;

pub struct Text<'a> {
    stream:
        DecodeStream<'a, ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, PostProcessorWrapper, DecoderWrapper>,
    stops: &'a [String],
    pub whole: String,
    /// The bytes that have been given out.
    given: usize,
    is_stopped: bool,
}

impl<'a> Text<'a> {
    pub fn new(tokenizer: &'a Tokenizer, prompt: &[u32], stops: &'a [String]) -> Result<Self> {
        let mut text =
            Text { stream: tokenizer.decode_stream(true), stops, whole: String::new(), given: 0, is_stopped: false };
        prompt[prompt.len().saturating_sub(CONTEXT)..].iter().try_for_each(|&token| text.decode(token).map(drop))?;
        Ok(text)
    }

    fn decode(&mut self, token: u32) -> Result<Option<String>> {
        self.stream.step(token).map_err(|error| Error::invalid(format!("the tokenizer failed: {error}")))
    }

    /// The text that this token makes certain.
    pub fn push(&mut self, token: u32) -> Result<&str> {
        let piece = self.decode(token)?;
        self.whole.extend(piece);
        let open = &self.whole[self.given..];
        if let Some(stop) = self.stops.iter().filter_map(|stop| open.find(stop)).min() {
            self.whole.truncate(self.given + stop);
            self.is_stopped = true;
            return Ok(self.rest());
        }
        let mut starts = open.char_indices().map(|(start, _)| start);
        let certain = starts.find(|&start| self.stops.iter().any(|stop| stop.starts_with(&open[start..])));
        Ok(self.give(self.given + certain.unwrap_or(open.len())))
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// What has been held back.
    pub fn rest(&mut self) -> &str {
        self.give(self.whole.len())
    }

    fn give(&mut self, end: usize) -> &str {
        &self.whole[std::mem::replace(&mut self.given, end)..end]
    }
}

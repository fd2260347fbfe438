//! `modelc generate`: streams a language model's text.

mod cache;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use coco::{Error, Result};
use generate::{Ending, Folder, Network, Prompt, Request, Sampling};
use modelc_runtime::Options;
use serde_json::{Value, json};

use crate::arguments::Build;
use crate::{print, run};
use remote::from_runtime;

#[derive(Args)]
#[command(group(ArgGroup::new("text").required(true).args(["prompt", "prompt_file", "messages"])))]
pub struct Generate {
    /// An ONNX file, its folder, or a library compiled with --carry all. tokenizer.json lies beside it
    model: PathBuf,
    /// The user's message where the model has a chat template, and otherwise the text to continue
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Reads the prompt from a file
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// A whole conversation: a JSON list of objects with a role and a content
    #[arg(long, value_name = "FILE", conflicts_with_all = ["system", "raw"])]
    messages: Option<PathBuf>,
    /// The system's message, before the user's
    #[arg(long, value_name = "TEXT", conflicts_with = "raw", allow_hyphen_values = true)]
    system: Option<String>,
    /// Continues the prompt as it is, without the chat template
    #[arg(long)]
    raw: bool,
    /// Stops after so many tokens
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: u32,
    /// Stops before this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    stop: Vec<String>,
    /// 0 takes the likeliest token [default: the model's own; else 0, or 1 with --top-k or --top-p]
    #[arg(long, value_name = "T", value_parser = temperature)]
    temperature: Option<f64>,
    /// Draws from the K likeliest tokens; 0 means all
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Draws from the fewest tokens that together have this chance
    #[arg(long, value_name = "P", value_parser = chance)]
    top_p: Option<f64>,
    /// Repeats the draws [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The threads that share a run [default: suits the machine and the model]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1024))]
    threads: Option<u32>,
    /// Prints the tokens, the text and the rates as JSON, at the end
    #[arg(long)]
    json: bool,
    /// For the Python package: prints each piece of the text, and then that JSON, on a line of its own
    #[arg(long, hide = true)]
    json_lines: bool,
    #[command(flatten)]
    build: Build,
}

fn temperature(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.0..=f32::MAX.into()).contains(number)).ok_or("it takes a number from 0 on")
}

fn chance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.0..=1.0).contains(number)).ok_or("it takes a number from 0 to 1")
}

fn messages(path: &Path) -> Result<Value> {
    let is_message = |each: &Value| each["role"].is_string() && each.get("content").is_some();
    let messages = serde_json::from_str::<Value>(&files::read_text(path)?).map_err(|error| error.to_string());
    let listed = |all: Value| {
        if all.as_array().is_some_and(|all| all.iter().all(is_message)) {
            Ok(all)
        } else {
            Err("it holds something else".into())
        }
    };
    messages.and_then(listed).map_err(|fault| {
        Error::usage(format!("{} is no JSON list of objects with a role and a content: {fault}", path.display()))
    })
}

impl Generate {
    fn prompt(&self, folder: &Folder) -> Result<Prompt> {
        let read = self.prompt_file.as_deref().map(files::read_text).transpose()?;
        let text = read.or(self.prompt.clone()).unwrap_or_default();
        Ok(match &self.messages {
            Some(path) => Prompt::Messages(messages(path)?),
            None if self.raw || !folder.has_chat_template() && self.system.is_none() => Prompt::Text(text),
            None => {
                let turns = self.system.iter().map(|system| ("system", system)).chain([("user", &text)]);
                Prompt::Messages(turns.map(|(role, content)| json!({ "role": role, "content": content })).collect())
            }
        })
    }

    fn sampling(&self, stated: Sampling) -> Sampling {
        let is_implied = stated.temperature == 0.0 && (self.top_k.is_some() || self.top_p.is_some());
        Sampling {
            temperature: self.temperature.unwrap_or(if is_implied { 1.0 } else { stated.temperature }),
            top_k: self.top_k.unwrap_or(stated.top_k),
            top_p: self.top_p.unwrap_or(stated.top_p),
            seed: self.seed,
        }
    }

    fn network(&self, model: &Path) -> Result<Network> {
        let library = if run::is_library(model) {
            run::load(model, &self.build)?.0
        } else {
            let mut build = self.build.clone();
            build.carry.push("all".into());
            cache::load(model, &build)?
        };
        Network::new(
            library.session(&Options::default().threads(self.threads.unwrap_or(0) as usize)).map_err(from_runtime)?,
        )
    }
}

pub fn main(arguments: &Generate) -> Result<()> {
    let folder = Folder::open(&arguments.model)?;
    let request = Request {
        prompt: folder.encode(&arguments.prompt(&folder)?)?,
        most_tokens: arguments.max_tokens as usize,
        sampling: arguments.sampling(folder.sampling()),
        stops: arguments.stop.clone(),
    };
    let is_terminal = io::stdout().is_terminal();
    let emit = |piece: &str| match () {
        _ if arguments.json || piece.is_empty() => Ok(true),
        _ if arguments.json_lines => print::piece(format!("{}\n", Value::from(piece))),
        _ if is_terminal => print::piece(print::plain(piece, "\n\t")),
        _ => print::piece(piece),
    };
    let outcome = generate::generate(&folder, &mut arguments.network(&folder.model)?, &request, emit)?;
    let (prompt_rate, rate) = outcome.rates;
    let result = json!({
        "prompt_tokens": request.prompt,
        "tokens": outcome.tokens,
        "text": outcome.text,
        "ending": if outcome.ending == Ending::Stop { "stop" } else { "length" },
        "prompt_tokens_per_second": prompt_rate,
        "tokens_per_second": rate,
    });
    if arguments.json {
        return print::json(&result);
    }
    if arguments.json_lines {
        return print::result(format!("{result}\n"));
    }
    print::result("\n")?;
    let rate = rate.map(|rate| format!(" at {rate:.1} a second")).unwrap_or_default();
    let (read, made) = (request.prompt.len(), outcome.tokens.len());
    print::aside(&format!("read {read} tokens at {prompt_rate:.1} a second, and made {made}{rate}\n"));
    Ok(())
}

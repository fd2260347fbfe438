//! A language model's files, as ONNX Runtime GenAI's builder and Optimum write them.

use std::path::{Path, PathBuf};

use coco::{Error, Result};
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::{Prompt, Sampling, chat};

const TOKENIZER: &str = "tokenizer.json";
/// The names of a model that takes a cache, the likeliest first.
const MODELS: [&str; 4] =
    ["model.onnx", "onnx/model.onnx", "decoder_with_past_model.onnx", "onnx/decoder_with_past_model.onnx"];

pub struct Folder {
    pub model: PathBuf,
    pub(crate) tokenizer: Tokenizer,
    template: Option<String>,
    /// `tokenizer_config.json`.
    tokenizer_settings: Value,
    /// The objects that hold settings of the model and its sampling, the one that counts most first.
    settings: [Value; 4],
}

/// Null if there is no such file.
fn json(path: &Path) -> Result<Value> {
    let invalid = |error| Error::invalid(format!("{} is not JSON: {error}", path.display()));
    if path.exists() { serde_json::from_str(&files::read_text(path)?).map_err(invalid) } else { Ok(Value::Null) }
}

fn model_in(folder: &Path) -> Result<PathBuf> {
    let stated = json(&folder.join("genai_config.json"))?;
    let names = stated["model"]["decoder"]["filename"].as_str().into_iter().chain(MODELS);
    names.map(|name| folder.join(name)).find(|path| path.is_file()).ok_or_else(|| {
        Error::usage(format!("{} has no {}; name the model's file instead", folder.display(), MODELS[0]))
    })
}

impl Folder {
    /// `path` is a model or its library, or a folder that holds a model.
    pub fn open(path: &Path) -> Result<Folder> {
        path.metadata().map_err(|error| files::read_error(path, &error))?;
        let model = if path.is_dir() { model_in(path)? } else { path.to_owned() };
        let whole = std::path::absolute(&model).map_err(|error| files::read_error(&model, &error))?;
        // A repository on Hugging Face keeps its models in a folder of their own.
        let folder = whole.ancestors().skip(1).take(2).find(|folder| folder.join(TOKENIZER).is_file());
        let folder =
            folder.ok_or_else(|| Error::usage(format!("there is no {TOKENIZER} beside {}", model.display())))?;
        let unreadable =
            |error| Error::invalid(format!("{} is no tokenizer: {error}", folder.join(TOKENIZER).display()));
        let mut tokenizer: Tokenizer = files::read_text(&folder.join(TOKENIZER))?.parse().map_err(unreadable)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(unreadable)?;

        let [genai, generation, model_settings, tokenizer_settings] =
            ["genai_config", "generation_config", "config", "tokenizer_config"]
                .map(|name| json(&folder.join(name).with_extension("json")));
        let (genai, tokenizer_settings, file) = (genai?, tokenizer_settings?, folder.join("chat_template.jinja"));
        let stated = &tokenizer_settings["chat_template"];
        let default = stated.as_array().into_iter().flatten().find(|each| each["name"] == "default");
        let stated = default.map_or(stated, |default| &default["template"]).as_str().map(String::from);
        let template = if file.exists() { Some(files::read_text(&file)?) } else { stated };
        let settings = [genai["model"].clone(), genai["search"].clone(), generation?, model_settings?];
        Ok(Folder { model, tokenizer, template, tokenizer_settings, settings })
    }

    fn stated<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Value> {
        self.settings.iter().filter_map(move |settings| settings.get(key))
    }

    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// The most tokens that the model reads, if that is stated.
    pub(crate) fn context(&self) -> Option<usize> {
        let mut stated =
            ["context_length", "max_position_embeddings", "n_positions"].into_iter().flat_map(|key| self.stated(key));
        stated.find_map(Value::as_u64).map(|count| count as usize)
    }

    /// The text of a token such as `eos_token`.
    fn special(&self, name: &str) -> Option<&str> {
        let token = &self.tokenizer_settings[name];
        token.get("content").unwrap_or(token).as_str()
    }

    pub(crate) fn stop_tokens(&self) -> Vec<u32> {
        let lists =
            self.stated("eos_token_id").flat_map(|ids| ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice));
        let named = self.special("eos_token").and_then(|token| self.tokenizer.token_to_id(token));
        lists.filter_map(|id| id.as_u64()?.try_into().ok()).chain(named).collect()
    }

    /// What the model's makers suggest, which is greedy unless they say otherwise.
    pub fn sampling(&self) -> Sampling {
        let samples = self.stated("do_sample").find_map(Value::as_bool) == Some(true);
        let number = |key| self.stated(key).find_map(Value::as_f64).filter(|_| samples);
        Sampling {
            temperature: number("temperature").unwrap_or(f64::from(samples)),
            top_k: number("top_k").map_or(0, |count| count as usize),
            top_p: number("top_p").unwrap_or(1.0),
            seed: None,
        }
    }

    pub fn encode(&self, prompt: &Prompt) -> Result<Vec<u32>> {
        let encoded = match (prompt, &self.template) {
            (Prompt::Text(text), _) => self.tokenizer.encode(&text[..], true),
            (Prompt::Messages(_), None) => {
                return Err(Error::usage("the model has no chat template, so it takes only a prompt"));
            }
            (Prompt::Messages(messages), Some(template)) => {
                let ends = ["bos_token", "eos_token"].map(|name| self.special(name).unwrap_or_default());
                self.tokenizer.encode(chat::render(template, messages, ends)?, false)
            }
        };
        let tokens =
            encoded.map_err(|error| Error::invalid(format!("the tokenizer failed: {error}")))?.get_ids().to_vec();
        if tokens.is_empty() { Err(Error::usage("the prompt has no tokens")) } else { Ok(tokens) }
    }
}

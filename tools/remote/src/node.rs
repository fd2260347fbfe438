//! Sets a module up in a folder of its own, with the scripts that Node needs to serve it.

use std::path::Path;
use std::process::Command;

use coco::Result;
use files::{Output, TempDir};
use llvm::web;
use serde_json::Value;

use crate::details::{damaged, details};

pub const REMEDY: &str = "install Node 20 or later, or set MODELC_NODE";

pub struct Node(TempDir);

impl Node {
    /// As a page would, Node takes the variant beside the module if it has relaxed SIMD.
    pub fn prepare(path: &Path, bytes: &[u8], own: &Value) -> Result<Node> {
        let folder = web::is_our_module(bytes).then(files::temporary_folder).ok_or_else(|| damaged(path))??;
        let relaxed = files::read(&web::relaxed_module(path)).ok().filter(|it| details(it).as_ref() == Some(own));
        let place = |name: &str| folder.path().join(name);
        let scripts = web::scripts(&place("model.wasm"), relaxed.is_some(), &[]);
        let mut all = Vec::from_iter(scripts.iter().map(|script| (script.path.clone(), script.text.as_bytes())));
        all.extend(relaxed.as_deref().map(|bytes| (web::relaxed_module(&place("model.wasm")), bytes)));
        all.extend([
            (place("model.wasm"), bytes),
            (place("package.json"), br#"{"type": "module"}"#),
            (place("serve.js"), include_bytes!("serve.js")),
        ]);
        files::write(&Vec::from_iter(all.iter().map(|(path, bytes)| Output::plain(path, bytes))))?;
        Ok(Node(folder))
    }

    pub fn command(&self) -> Command {
        let mut command =
            Command::new(std::env::var_os("MODELC_NODE").filter(|it| !it.is_empty()).unwrap_or("node".into()));
        command.arg(self.0.path().join("serve.js"));
        command
    }
}

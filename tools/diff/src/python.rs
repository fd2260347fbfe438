//! Runs a script that is embedded in modelc in a child Python, and says which package to install if one is missing.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use coco::evaluate::Tensor;
use coco::{Error, Result, Type};
use files::Output;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A Python package: the name that imports it, and the name that installs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Package {
    pub module: &'static str,
    pub project: &'static str,
}

impl Package {
    pub const LITERT: Self = Self { module: "ai_edge_litert", project: "ai-edge-litert" };
    pub const ONNX_RUNTIME: Self = Self { module: "onnxruntime", project: "onnxruntime" };
    pub const OPENVINO: Self = Self { module: "openvino", project: "openvino" };
}

#[derive(Clone, Debug)]
pub struct Python(PathBuf);

/// How many of its last lines on standard error explain a script's failure.
const LAST_LINES: usize = 6;

impl Python {
    /// The interpreter that a flag names, else `MODELC_PYTHON`, else `python3`.
    pub fn new(flag: Option<&Path>) -> Self {
        let variable = || std::env::var_os("MODELC_PYTHON").filter(|value| !value.is_empty()).map(PathBuf::from);
        Self(flag.map(Path::to_owned).or_else(variable).unwrap_or_else(|| "python3".into()))
    }

    /// Succeeds if the packages are installed, and otherwise gives the command that installs them.
    pub fn require(&self, packages: &[Package]) -> Result<()> {
        let source = "import importlib.util, sys\nprint(*(m for m in sys.argv[1:] if not importlib.util.find_spec(m)))";
        let mut script = self.start(source, &packages.iter().map(|package| package.module).collect::<Vec<_>>())?;
        let absent = script.line()?;
        let missing = packages.iter().filter(|package| absent.split_whitespace().any(|name| name == package.module));
        let missing = missing.map(|package| package.project).collect::<Vec<_>>().join(" ");
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::machine(format!(
            "{} lacks {missing}; install it with `{} -m pip install {missing}`, or name another Python with --python",
            self.0.display(),
            quoted(&self.0.to_string_lossy())
        )))
    }

    /// Starts the script. It lies in a folder of its own, so no file of the user's can pass for a package.
    pub fn start(&self, source: &str, arguments: &[&str]) -> Result<Script> {
        let folder = files::temporary_folder()?;
        let [path, pipe] = ["modelc_script.py", "modelc_pipe.py"].map(|name| folder.path().join(name));
        let shared = include_bytes!("reference/modelc_pipe.py");
        files::write(&[Output::plain(&path, source.as_bytes()), Output::plain(&pipe, shared)])?;
        let spawn = || {
            let log = File::create(folder.path().join("log"))?;
            let mut command = Command::new(&self.0);
            // ONNX Runtime would otherwise report to its makers.
            command.env("ORT_DISABLE_TELEMETRY", "1");
            // With this, a script could not import the module beside it.
            command.env_remove("PYTHONSAFEPATH");
            command.arg(&path).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn()
        };
        let mut child = spawn().map_err(|error| {
            Error::machine(format!("cannot run {}: {error}; name a Python 3 with --python", self.0.display()))
        })?;
        let input = child.stdin.take().expect("it is piped");
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Script { child, input, output, folder })
    }
}

/// A word for a shell.
fn quoted(word: &str) -> String {
    let plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// A running script, which is ended when this is dropped. If it stops early, the error quotes its last words.
pub struct Script {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    folder: TempDir,
}

impl Script {
    /// Sends a line of JSON to its standard input.
    pub fn send(&mut self, message: &Value) -> Result<()> {
        self.send_bytes(format!("{message}\n").as_bytes())
    }

    /// Sends a message, with the tensors' types and shapes added as `inputs`, and then their bytes.
    pub fn send_with_inputs(&mut self, mut message: Value, inputs: &[Tensor]) -> Result<()> {
        message["inputs"] = inputs.iter().map(|it| json!({ "type": it.ty.name(), "shape": it.shape })).collect();
        self.send(&message)?;
        inputs.iter().try_for_each(|input| self.send_bytes(&input.data))
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.input.write_all(bytes).map_err(|_| self.failure())
    }

    /// Waits for a line of JSON on its standard output. One with the field `error` is a failure.
    pub fn receive(&mut self) -> Result<Value> {
        let line = self.line()?;
        let stray = |_| Error::machine(format!("Python printed {:?}", line.trim_end()));
        let message: Value = serde_json::from_str(&line).map_err(stray)?;
        message["error"].as_str().map(Error::machine).map_or(Ok(message), Err)
    }

    /// Reads the tensors that a message's list describes.
    pub fn receive_tensors(&mut self, heads: &Value) -> Result<Vec<Tensor>> {
        let receive = |head: &Value| {
            let ty = head["type"].as_str().and_then(Type::from_name);
            let ty = ty.ok_or_else(|| Error::machine(format!("it gave a tensor of {}", head["type"])))?;
            let shape: Vec<i64> = serde_json::from_value(head["shape"].clone()).unwrap_or_default();
            let mut bytes = vec![0; shape.iter().product::<i64>() as usize * ty.bytes()];
            self.output.read_exact(&mut bytes).map_err(|_| self.failure())?;
            Ok(Tensor { ty, shape, data: bytes.into() })
        };
        heads.as_array().into_iter().flatten().map(receive).collect()
    }

    fn line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        match self.output.read_until(b'\n', &mut line) {
            Ok(1..) => Ok(String::from_utf8_lossy(&line).into()),
            _ => Err(self.failure()),
        }
    }

    fn failure(&mut self) -> Error {
        let status = self.child.wait().map_or_else(|error: io::Error| error.to_string(), |status| status.to_string());
        let log = files::read_text(&self.folder.path().join("log")).unwrap_or_default();
        let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
        let last: String = lines[lines.len().saturating_sub(LAST_LINES)..].iter().flat_map(|l| ["\n  ", l]).collect();
        Error::machine(format!("Python stopped ({status}){last}"))
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
